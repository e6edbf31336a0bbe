"""Find out why a node refuses, or garbles, a user's login."""

import re
import time
from dataclasses import replace
from fnmatch import fnmatchcase

from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import Line, find_lines
from cluster_setup.core.diagnosis.explain.rights import acting_as, controlling_user
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import Shell, sh, sh_file, words
from cluster_setup.features.ssh.survey import SshFacts

SSHD_FILES = sh("/etc/ssh/sshd_config.d/*.conf /etc/ssh/sshd_config")
LIMITS_FILES = sh("/etc/security/limits.conf /etc/security/limits.d/*.conf")
# For each: its message in the log, its configuration files, and a pattern for the lines there that refuse a login.
_ACCESS_CONTROLS = (
    ("pam_access", sh("/etc/security/access.conf /etc/security/access.d/*.conf"), r"^-"),
    ("refused connect from", sh("/etc/hosts.deny"), r"^(sshd|all)\b"),
    ("too many logins", LIMITS_FILES, r"\smax(sys)?logins\s"),
)


def reload_command(run: CheckRun, node: str) -> Shell:
    return sh("sshd -t && systemctl reload {unit}", unit=run.facts[node].distro.sshd_unit)


def recent_log(run: CheckRun, node: str) -> str:
    """Return what sshd has logged since the checks began, without the lines that every login causes."""
    journal = sh("journalctl -t sshd -t sshd-session --since=-{age}s --lines 400 --output cat --no-pager", age=run.age)
    log = run.on(node, journal).stdout
    routine = r"Accepted |pam_unix\(sshd:session|Received disconnect|Disconnected from user|pam_env|Server listening"
    return "\n".join(line for line in log.splitlines() if not re.match(routine, line))


def refusal(run: CheckRun, node: str, user: str, source: str, error: str) -> Symptom | None:
    """Return why the node refuses the user's login, if that can be found. `error` is what ssh printed on `source`."""
    account = sh_file(__name__, "account.sh", user=user, host=run.label(source), address=run.facts[source].address)
    state, log = fields(run.on(node, account).stdout), recent_log(run, node)

    def found(id: str, why: str, evidence: object, *commands: Shell) -> Symptom:
        cause = f"{user} cannot log in: {why}"
        return Symptom(id, (node,), cause, f"{error}\n{evidence}".strip(), commands=commands, is_cause=True)

    if "nologin" not in state:  # That is the answer's last line, so the answer is incomplete.
        return None
    for keyword, value, remedy in _blocking_settings(state, user):
        for line in find_lines(run, node, SSHD_FILES, rf"^{keyword}[\s=]+{value}"):
            edit = line.edit(f"s/$/ {remedy}/") if remedy else line.comment_out
            command = sh("{edit} && {reload}", edit=edit, reload=reload_command(run, node))
            return found("sshd-override", f"sshd obeys `{line.text}`, at {line.place}", line, command)
    if (nologin := state["nologin"].split()) and user != "root":
        return found("nologin", f"{' '.join(nologin)} shuts out all but root", "", words("rm", nologin))
    if "broken" in state or state["shell"].endswith(("/nologin", "/false", "/true")):
        command = words("usermod", "--shell", "/bin/bash", user)
        return found("login-shell", f"the login shell is {state['shell']}", "", command)
    changed, valid_for, expires = (
        int(days) if days.isdigit() else None for days in (state["ageing"] + "::").split(":")[:3]
    )
    today = time.time() // 86400
    if expires is not None and expires <= today:
        return found("account-expired", "the account has expired", "", words("chage", "--expiredate", -1, user))
    if changed == 0 or (changed and valid_for is not None and changed + valid_for < today):
        command = sh('chage --lastday "$(date +%F)" --maxdays -1 {user}', user=user)
        return found("account-expired", "the password has expired", "", command)
    home = run.facts[node].accounts[user].home
    for match in re.finditer(r"bad ownership or modes for \w+ (\S+)", log):
        if (path := match[1]).startswith(f"{home}/") or path == home:
            listing = run.on(node, words("stat", "-c", "%A %U:%G %n", path), user).stdout
            symptom = found("ssh-key-perms", f"{path} has the wrong owner or mode", f"{match[0]}\n{listing}")
            close = acting_as(user, "chmod", "go-w", path)
            if f" {user}:" in listing:
                return replace(symptom, commands=(close,))
            if path == home and controlling_user(run, node, home) == "root":
                return replace(
                    symptom, commands=(sh("chown {user} {home} && {close}", user=user, home=home, close=close),)
                )
            return replace(symptom, advice=f"Give {path} back to {user}, and let nobody else write to it.")
    for message, files, pattern in _ACCESS_CONTROLS:
        if message in f"{log}\n{error.lower()}" and (matches := find_lines(run, node, files, pattern)):
            line = next((line for line in matches if user in line.text), matches[0])
            return found("login-refused", f"{line.place} forbids it", line, line.comment_out)
    return None


def _blocking_settings(state: dict[str, str], user: str) -> list[tuple[str, str, str]]:
    """Return sshd's effective settings that keep the user out.

    Each is a keyword, a pattern for its value, and what to append to its line (nothing: comment the line out).
    """
    values, groups = {key: value.split() for key, value in state.items()}, state["groups"].split()

    def lists(keyword: str, names: list[str]) -> bool:
        return any(fnmatchcase(name, glob.partition("@")[0]) for glob in values.get(keyword, []) for name in names)

    def lacks(keyword: str, *harmless: str) -> bool:
        """Return whether the keyword is set, but to none of the harmless values."""
        return bool(values.get(keyword)) and not set(harmless) & set(values[keyword])

    tests = [
        (
            user == "root" and lacks("permitrootlogin", "yes", "without-password", "prohibit-password"),
            "PermitRootLogin",
            "(no|forced)",
            "",
        ),
        (lacks("pubkeyauthentication", "yes"), "PubkeyAuthentication", "no", ""),
        (lists("denyusers", [user]), "DenyUsers", "", ""),
        (lists("denygroups", groups), "DenyGroups", "", ""),
        ("allowusers" in values and not lists("allowusers", [user]), "AllowUsers", "", user),
        ("allowgroups" in values and not lists("allowgroups", groups), "AllowGroups", "", groups[0] if groups else ""),
        (lacks("authenticationmethods", "any", "publickey"), "AuthenticationMethods", "", ""),
        (lacks("authorizedkeysfile", ".ssh/authorized_keys", "%h/.ssh/authorized_keys"), "AuthorizedKeysFile", "", ""),
        (lacks("forcecommand", "none"), "ForceCommand", "", ""),
        (lacks("chrootdirectory", "none"), "ChrootDirectory", "", ""),
        ("0" in values.get("maxsessions", []), "MaxSessions", "0", ""),
        (
            "ed25519" not in state.get("pubkeyacceptedalgorithms", "ed25519"),
            "PubkeyAccepted(Algorithms|KeyTypes)",
            "",
            "",
        ),
    ]
    return [(keyword, value, remedy) for applies, keyword, value, remedy in tests if applies]


def noisy_line(run: CheckRun, node: str, user: str) -> Line | None:
    """Find the line of a start-up file that prints, exits or hangs in a remote command's shell.

    The system's files are traced alone first, since the user's can forge a trace. They get no home, from which they
    might read such a file, as the RHEL family's read ~/.i18n. No text is kept: it is expanded.
    """
    if line := _trace(run, node, user, sh("/etc/bash.bashrc /etc/bashrc"), home=sh("/nonexistent")):
        return replace(line, editor=controlling_user(run, node, line.file) or user)
    return _trace(run, node, user, sh("/etc/bash.bashrc ~/.bashrc"), home=sh("$PWD"))


def _trace(run: CheckRun, node: str, user: str, files: Shell, home: Shell) -> Line | None:
    """Source the files under `set -x`, and return the line that first prints, exits or hangs."""
    trace = sh(
        """PS4='+@${BASH_SOURCE}:${LINENO}@ '; set -x
        for file in {files}; do [ ! -f "$file" ] || . "$file"; done; set +x; echo +end""",
        files=files,
    )
    script = sh(
        "cd ~{user} && HOME={home} timeout $((3 * PACE)) bash --norc -c {trace} 2>&1",
        user=user,
        home=home,
        trace=trace.quoted,
    )
    place, command = None, ""
    for line in run.on(node, script, user).stdout.splitlines():
        if match := re.match(r"\++@(.*?):([0-9]+)@ (.*)", line):
            if match[1]:
                place, command = Line(match[1], int(match[2]), editor=user, is_private=True), match[3]
        elif line == "+end":
            return None
        elif place and command.count("'") % 2 == 0:  # With an open quote, this continues a traced command.
            break
    return place


def invalid_config(run: CheckRun, node: str) -> Symptom:
    """Return the symptom for a node whose configuration sshd rejects."""
    complaint = run.facts[node][SshFacts].sshd_error or ""
    match = re.search(r"(/\S+?):? line (\d+)", complaint)
    cause = "sshd's configuration is invalid, so its next restart would lock everyone out"
    commands = (sh("{edit} && sshd -t", edit=Line(match[1], int(match[2])).comment_out),) if match else ()
    return Symptom(
        "sshd-lockout",
        (node,),
        cause,
        complaint,
        "Do not restart sshd until `sshd -t` is silent.",
        commands,
        is_cause=True,
    )
