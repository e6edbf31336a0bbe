"""Why a service is down or misbehaves."""

import re
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.rights import set_aside
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import Shell, sh, sh_file, words
from cluster_setup.core.text import excerpt
from cluster_setup.features.daemons.hooks import Daemon
from cluster_setup.features.packages.explain import damaged_package

_ERROR_LINE = re.compile(r"(?i)\b(fatal|error):|denied|failed (at|to (?!start))")
PORT_PROBE = "Zero Bytes were transmitted or received"
"""What Slurm's daemons log, as an error, when `verify` has tried their port."""


def restart(unit: str) -> Shell:
    """Return a command that restarts the unit, even if it has failed or its files have changed."""
    return sh("systemctl daemon-reload && systemctl reset-failed {unit} && systemctl restart {unit}", unit=unit)


def then_restart(command: Shell, unit: str) -> Shell:
    return sh("{command} && {restart}", command=command, restart=restart(unit))


def logged_errors(run: CheckRun, daemon: Daemon, seconds: int = 180) -> str:
    """Return the last errors that the unit has logged in the past `seconds`.

    Its own log file is read too, since the errors of a daemon that fails to start may not reach the journal.
    """
    logs = sh_file(__name__, "unit_log.sh", unit=daemon.unit, seconds=seconds, logs=daemon.log_directory)
    output = run.on(daemon.node, logs).stdout
    errors = [line for line in output.splitlines() if _ERROR_LINE.search(line) and PORT_PROBE not in line]
    return excerpt("\n".join(reversed(dict.fromkeys(reversed(errors)))), 5)


def blame_drop_in(run: CheckRun, node: str, unit: str, symptom: Symptom, pattern: str = r"^\w+=") -> Symptom | None:
    """Return the symptom blamed on the unit's newest local override that has a line like `pattern`, if any."""
    script = sh(
        """systemctl show --property=DropInPaths {unit} | cut -d = -f 2- | xargs -r ls -t | while read -r file; do
            case $file in */cluster-setup.conf | /run/systemd/generator*) ;;
            /etc/* | /run/*) grep -HnE {pattern} "$file" && exit ;; esac
        done""",
        unit=unit,
        pattern=pattern,
    )
    matches = run.on(node, script).stdout
    if not matches:
        return None
    file = matches.partition(":")[0]
    return replace(
        symptom,
        cause=f"{symptom.cause}, under the override {file}",
        evidence=f"{symptom.evidence}\n{excerpt(matches, 5)}".strip(),
        advice="Correct that override, or set it aside.",
        commands=(then_restart(set_aside("root", file), unit),),
        is_cause=True,
    )


def explain_unit(run: CheckRun, daemon: Daemon, seen: str) -> Symptom | None:
    """Return why the unit is not running, or None if it runs. `seen` is the output of `state_script`."""
    node, unit, state = daemon.node, daemon.unit, fields(seen)

    def found(cause: str, command: Shell, evidence: str = "", is_cause: bool = True) -> Symptom:
        return Symptom(f"{unit}-down", (node,), f"{unit} {cause}", evidence, commands=(command,), is_cause=is_cause)

    if state.get("LoadState") == "masked" and state["ActiveState"] != "active":
        command = sh("systemctl unmask {unit} && systemctl start {unit}", unit=unit)
        return found("is masked, so it cannot start", command)
    if state.get("LoadState") == "not-found":
        return Symptom(f"{unit}-down", (node,), f"{unit} is not installed", advice=f"Install {unit}.", is_cause=True)
    if state.get("Process", "").startswith("T"):
        command = words("systemctl", "kill", "--signal=CONT", unit)
        return found("is frozen by a stop signal", command, f"PID {state['MainPID']}")
    if state["ActiveState"] == "active":
        return None
    if state["ActiveState"] == "inactive" and state["Result"] == "success":
        return found("is stopped", words("systemctl", "enable", "--now", unit), f"inactive, {state['UnitFileState']}")

    last_lines = sh("journalctl -u {unit} -n 6 -o cat --no-pager", unit=unit)
    log = logged_errors(run, daemon) or run.on(node, last_lines).complaint
    if symptom := daemon.explain(run, daemon, log):
        return symptom
    if daemon.port and "Address already in use" in log:
        holders = sh("ss -Htlnp sport = :{port}", port=daemon.port)
        # Match at the end of the line, since a process's name may imitate the rest.
        if match := re.search(r'"([^"]*)",pid=([0-9]+),fd=\d+\)\)\s*\Z', run.on(node, holders).stdout):
            cause = f"cannot start, since {match[1]} (PID {match[2]}) holds its port {daemon.port}"
            kill = sh("{holders} | grep -F pid={pid}, && kill {pid}", holders=holders, pid=match[2])
            return found(cause, then_restart(kill, unit), log)
    failed = found("has failed", restart(unit), log, is_cause=False)
    return damaged_package(run, node, failed) or blame_drop_in(run, node, unit, failed) or failed
