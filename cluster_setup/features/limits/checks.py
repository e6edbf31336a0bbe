"""Check the limits that a rank really gets, by every route, and that its shared memory survives a logout."""

import re
from dataclasses import replace
from typing import Literal, NamedTuple

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Phase, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import find_lines, login_lines
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.survey import Facts
from cluster_setup.features.limits.hooks import OTHER_ROUTES
from cluster_setup.features.limits.survey import HardLimits
from cluster_setup.features.ssh import routes
from cluster_setup.features.ssh.explain_server import LIMITS_FILES, SSHD_FILES, reload_command

_GIB = 1 << 30
_LIMITS_CONF_UNITS = {"": 1, " s": 60, " bytes": 1024}
"""By `Limit.unit`, how many of prlimit's units make one in limits.conf, which counts minutes and KiB."""


class Limit(NamedTuple):
    """A resource limit, and the lowest value that is fit for training."""

    name: str
    """Its name in limits.conf; prlimit and systemd write it in capitals."""
    flag: str
    """Its option letter for ulimit."""
    what: str
    floor: int
    unit: str = ""


_LIMITS = (
    Limit("memlock", "l", "locked memory", 4 * _GIB, " bytes"),
    Limit("nofile", "n", "open files", 4096),
    Limit("nproc", "u", "processes", 512),
    Limit("as", "v", "address space", 16 * _GIB, " bytes"),
    Limit("data", "d", "data size", 16 * _GIB, " bytes"),
    Limit("fsize", "f", "file size", 16 * _GIB, " bytes"),
    Limit("cpu", "t", "CPU time", 86400, " s"),
    Limit("stack", "s", "stack size", 2 << 20, " bytes"),
)


def low_limits(facts: Facts, values: dict[str, str]) -> list[tuple[Limit, int]]:
    """Return the limits in `values` that are below their floor and that the node could raise, with their values."""
    hard = facts[HardLimits]
    ceilings = {"memlock": hard.max_memlock, "nofile": hard.max_open_files}
    return [
        (limit, int(value))
        for limit in _LIMITS
        if (value := values.get(limit.name.upper(), "")).isdecimal()
        and int(value) < min(limit.floor, ceilings.get(limit.name) or limit.floor)
    ]


def _limits(run: CheckRun) -> Observations:
    logins, skipped = routes.login_fields(run)
    yield skipped
    for node, values in logins.items():
        for limit, value in low_limits(run.facts[node], values):
            yield _in_login(run, node, limit, value)
        if "true" in values["remove-ipc"] and run.user != "root":
            yield _remove_ipc(run, node)
    yield from OTHER_ROUTES.gather(run)


def low_limit_symptom(run: CheckRun, node: str, limit: Limit, value: int, where: str, *commands: Shell) -> Symptom:
    """Return the symptom for a limit that is too low. `where` names the route, such as "in logins"."""
    cause = f"{run.user}'s limit on {limit.what} ({limit.name}) is only {value}{limit.unit} {where}"
    # A distribution's defaults are low, and many jobs get by with them.
    severity: Literal["error", "warning"] = "error" if run.managed else "warning"
    return Symptom(f"{limit.name}-low", (node,), cause, commands=commands, severity=severity)


def _in_login(run: CheckRun, node: str, limit: Limit, value: int) -> Symptom:
    """Return the symptom for a limit that is too low in logins, with the line that sets it if one is found."""
    user, wanted = run.user, "65536" if limit.name == "nofile" else "unlimited"
    if limit.name == "memlock" and (ceiling := run.facts[node][HardLimits].max_memlock):
        wanted = str(ceiling >> 10)
    add = sh("echo {entry} >>/etc/security/limits.d/zz-training.conf", entry=f"{user} - {limit.name} {wanted}")
    symptom = low_limit_symptom(run, node, limit, value, "in logins", add)
    lines = login_lines(run, node, rf"\bulimit\b[^;&|]*\s-\w*{limit.flag}")
    if not lines:
        entry = rf"^({re.escape(user)}|\*|@\S+)\s+\S+\s+{limit.name}\s+{value // _LIMITS_CONF_UNITS[limit.unit]}(?!\d)"
        lines = find_lines(run, node, LIMITS_FILES, entry)

    if lines:
        commands = tuple(line.comment_out for line in lines)
        cause, evidence = f"{symptom.cause}, by {lines[-1].place}", "\n".join(map(str, lines))
        return replace(symptom, cause=cause, evidence=evidence, commands=commands, is_cause=True, severity="error")
    if not find_lines(run, node, sh("/etc/pam.d/{sshd,common-session,password-auth}"), "pam_limits"):
        command = sh("sed -i --follow-symlinks '$a session required pam_limits.so' /etc/pam.d/sshd")
        return replace(
            symptom, cause=f"{symptom.cause}: /etc/pam.d/sshd lacks pam_limits", commands=(command,), is_cause=True
        )
    for line in find_lines(run, node, SSHD_FILES, r"^UsePAM[\s=]+no"):
        command = sh("{edit} && {reload}", edit=line.comment_out, reload=reload_command(run, node))
        return replace(
            symptom,
            cause=f"{symptom.cause}: sshd does not use PAM",
            evidence=str(line),
            commands=(command,),
            is_cause=True,
        )
    return symptom


def _remove_ipc(run: CheckRun, node: str) -> Symptom:
    cause = "logind deletes a running job's shared memory when its user logs out (RemoveIPC)"
    lines = find_lines(
        run, node, sh("/etc/systemd/logind.conf /etc/systemd/logind.conf.d/*.conf"), r"^RemoveIPC\s*=", ours=True
    )
    reload = sh("systemctl kill --kill-who=main --signal=HUP systemd-logind")
    if lines and not re.search(r"(?i)=\s*(no|false|0|off)", lines[-1].text):
        edit = lines[-1].edit("s/=.*/=no/")
        return Symptom("remove-ipc", (node,), cause, str(lines[-1]), commands=(edit, reload), is_cause=True)
    drop_in = "/etc/systemd/logind.conf.d"
    write = sh(r"mkdir -p {drop_in} && printf '[Login]\nRemoveIPC=no\n' >{drop_in}/keep-ipc.conf", drop_in=drop_in)
    severity: Literal["error", "warning"] = "error" if run.managed else "warning"
    return Symptom("remove-ipc", (node,), cause, "RemoveIPC is on", commands=(write, reload), severity=severity)


CHECK = Check(
    "limits", _limits, stages=("limits", "slurm"), phase=Phase.STEPS, order=40, concerns=r"limit|pam|systemd/"
)
DIAGNOSIS = Diagnosis((CHECK,))
