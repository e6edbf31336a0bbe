"""The daemons that jobs rely on are running, and will after a reboot."""

from cluster_setup.core.diagnosis.check import Check, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import Exam
from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.resources.service import state_script
from cluster_setup.core.shell import words
from cluster_setup.features.daemons.explain import explain_unit
from cluster_setup.features.slurm import database
from cluster_setup.features.slurm.conf import has_accounting


def _units(exam: Exam, node: str) -> list[str]:
    units = []
    if len(exam.cluster.nodes) > 1 and any(share.server == node for share in exam.cluster.shares.values()):
        units.append(exam.facts[node].distro.nfs_unit)
    if exam.cluster.settings.slurm:
        units += [
            "munge",
            *(["slurmctld"] if node == exam.head else []),
            *(["slurmd"] if node in exam.computing else []),
        ]
    if node == exam.head and has_accounting(exam.cluster.settings):
        units += [database.UNIT, "slurmdbd"]
    return units


def _running(exam: Exam) -> Observations:
    for node, outcomes in exam.ask_many(
        lambda node: [Script(state_script(unit), 10) for unit in _units(exam, node)]
    ).items():
        with exam.reading(node):
            for unit, outcome in zip(_units(exam, node), outcomes, strict=True):
                yield from _unit(exam, node, unit, outcome)


def _unit(exam: Exam, node: str, unit: str, state: Outcome) -> Observations:
    if "ActiveState=" not in state.stdout:
        yield Symptom("systemd-silent", (node,), "systemd does not answer", state.complaint, "Reboot the node.")
    elif symptom := explain_unit(exam, node, unit, state.stdout):
        yield symptom
    elif "UnitFileState=disabled" in state.stdout and not exam.managed:
        cause, command = f"{unit} will not start after a reboot", words("systemctl", "enable", unit)
        yield Symptom("unit-disabled", (node,), cause, commands=(command,), severity="warning")


CHECK = Check("daemons", _running, needs=("accounts", "names", "scratch"), stages=("munge", "slurm", "nfs"))
