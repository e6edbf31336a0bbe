"""Why a service is down or misbehaves."""

import re
from dataclasses import replace
from shlex import quote

from cluster_setup.checks.check import Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.checks.explain.packages import damaged_package
from cluster_setup.resources.resource import fields
from cluster_setup.text import excerpt

_COMPLAINT = re.compile(r"(?i)\b(fatal|error):|denied|failed (at|to (?!start))")
_PORTS = {"slurmctld": 6817, "slurmd": 6818, "slurmdbd": 6819}


def restart(unit: str) -> str:
    return f"systemctl daemon-reload && systemctl reset-failed {unit} && systemctl restart {unit}"


def complaints(exam: Exam, node: str, unit: str) -> str:
    """The last errors in the unit's log."""
    said = exam.on(node, f"journalctl --unit {unit} --since=-3min --lines 60 --output cat --no-pager").stdout
    errors = [line for line in said.splitlines() if _COMPLAINT.search(line)]
    return excerpt("\n".join(reversed(dict.fromkeys(reversed(errors)))), 5)


def foreign_drop_in(exam: Exam, node: str, unit: str, symptom: Symptom, pattern: str = r"^\w+=") -> Symptom | None:
    """Blame the newest local override of the unit that has a line like `pattern`."""
    script = f"""for file in $(ls -t $(systemctl show --property=DropInPaths {unit} | cut -d = -f 2-) /dev/null); do
        case $file in */cluster-setup.conf | /run/systemd/generator*) ;;
        /etc/* | /run/*) grep -HnE {quote(pattern)} "$file" && exit ;; esac
    done"""
    said = exam.on(node, script).stdout
    if not said:
        return None
    file = said.partition(":")[0]
    return replace(
        symptom,
        cause=f"{symptom.cause}, under the override {file}",
        evidence=f"{symptom.evidence}\n{excerpt(said, 5)}".strip(),
        advice="Correct that override, or set it aside.",
        commands=(f"mv {quote(file)} {quote(file)}.off && {restart(unit)}",),
        root=True,
    )


def explain_unit(exam: Exam, node: str, unit: str, seen: str) -> Symptom | None:
    """`seen` is the output of `state_script`. None: the unit runs."""
    state = fields(seen)

    def found(cause: str, command: str, evidence: str = "", root: bool = True) -> Symptom:
        return Symptom(f"{unit}-down", (node,), f"{unit} {cause}", evidence, commands=(command,), root=root)

    if state.get("LoadState") == "masked" and state["ActiveState"] != "active":
        return found("is masked, so it cannot start", f"systemctl unmask {unit} && systemctl start {unit}")
    if state.get("LoadState") == "not-found":
        return Symptom(f"{unit}-down", (node,), f"{unit} is not installed", advice=f"Install {unit}.", root=True)
    if state.get("Process", "").startswith("T"):
        return found("is frozen by a stop signal", f"systemctl kill --signal=CONT {unit}", f"PID {state['MainPID']}")
    if state["ActiveState"] == "active":
        return None
    if state["ActiveState"] == "inactive" and state["Result"] == "success":
        return found("is stopped", f"systemctl enable --now {unit}", f"inactive, {state['UnitFileState']}")

    log = complaints(exam, node, unit) or exam.on(node, f"journalctl -u {unit} -n 6 -o cat --no-pager").complaint
    if match := re.search(r'writable permissions.* on "(/[^"]*)"', log):
        return found(
            f"refuses to start, since others can write to {match[1]}",
            f"chmod go-w {quote(match[1])} && {restart(unit)}",
            log,
        )
    if unit in _PORTS and "Address already in use" in log:
        holder = exam.on(node, f"ss -Htlnp sport = :{_PORTS[unit]}").stdout
        if match := re.search(r'"(.*?)",pid=(\d+)', holder):
            cause = f"cannot start, since {match[1]} (PID {match[2]}) holds its port {_PORTS[unit]}"
            return found(cause, f"kill {match[2]} && {restart(unit)}", log)
    failed = found("has failed", restart(unit), log, root=False)
    return damaged_package(exam, node, failed) or foreign_drop_in(exam, node, unit, failed) or failed


def state_script(unit: str) -> str:
    return f"""state=$(systemctl show --property=LoadState,ActiveState,UnitFileState,Result,MainPID {unit})
        echo "$state"
        sed -n 's/^State:\\s*/Process=/p' /proc/$(echo "$state" | sed -n 's/^MainPID=//p')/status 2>/dev/null"""
