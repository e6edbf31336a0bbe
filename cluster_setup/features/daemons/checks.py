"""Check that the daemons which jobs rely on are running, and will start after a reboot."""

from collections import defaultdict

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.resources.service import state_script
from cluster_setup.core.shell import words
from cluster_setup.features.daemons.explain import explain_unit
from cluster_setup.features.daemons.hooks import DAEMONS, Daemon


def _running(run: CheckRun) -> Observations:
    daemons = defaultdict(list)
    for daemon in DAEMONS.gather(run):
        daemons[daemon.node].append(daemon)
    answers = run.ask_many(lambda node: [Script(state_script(daemon.unit), 10) for daemon in daemons[node]])
    for node, outcomes in answers.items():
        with run.reading(node):
            for daemon, outcome in zip(daemons[node], outcomes, strict=True):
                yield from _judge(run, daemon, outcome)


def _judge(run: CheckRun, daemon: Daemon, state: Outcome) -> Observations:
    node, unit = daemon.node, daemon.unit
    if "ActiveState=" not in state.stdout:
        yield Symptom("systemd-silent", (node,), "systemd does not answer", state.complaint, "Reboot the node.")
    elif symptom := explain_unit(run, daemon, state.stdout):
        yield symptom
    elif "UnitFileState=disabled" in state.stdout and not run.managed:
        cause, command = f"{unit} will not start after a reboot", words("systemctl", "enable", unit)
        yield Symptom("unit-disabled", (node,), cause, commands=(command,), severity="warning")


CHECK = Check(
    "daemons",
    _running,
    needs=("accounts", "names", "scratch"),
    stages=("munge", "slurm", "nfs"),
    order=70,
    concerns=r"slurm|munge|nfs|maria|mysql|^listener ",
)
DIAGNOSIS = Diagnosis((CHECK,))
