"""Why a node refuses, or garbles, a user's login."""

import re
import time
from fnmatch import fnmatchcase
from shlex import quote

from cluster_setup.checks.check import Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.checks.explain.lines import Line, find_lines
from cluster_setup.resources.resource import fields
from cluster_setup.text import excerpt

_CONFIG = "/etc/ssh/sshd_config.d/*.conf /etc/ssh/sshd_config"
# A log message, the file that it comes from, and the lines there that refuse.
_GATES = (
    ("pam_access", "/etc/security/access.conf /etc/security/access.d/*.conf", r"^-"),
    ("refused connect from", "/etc/hosts.deny", r"^(sshd|all)\b"),
    ("too many logins", "/etc/security/limits.conf /etc/security/limits.d/*.conf", r"\smax(sys)?logins\s"),
)


def reload_command(exam: Exam, node: str) -> str:
    return f"sshd -t && systemctl reload {exam.facts[node].distro.sshd_unit}"


def recent_log(exam: Exam, node: str) -> str:
    said = exam.on(node, "journalctl -t sshd -t sshd-session --since=-1min --lines 400 --output cat --no-pager").stdout
    routine = r"Accepted |pam_unix\(sshd:session|Received disconnect|Disconnected from user|pam_env|Server listening"
    return "\n".join(line for line in said.splitlines() if not re.match(routine, line))


def refusal(exam: Exam, node: str, user: str, source: str, said: str) -> Symptom | None:
    """`said` is what ssh printed on the node `source`."""
    name, address, log = quote(user), exam.facts[source].address, recent_log(exam, node)
    state = fields(
        exam.on(
            node,
            f"""sshd -T -C user={name},host={quote(exam.label(source))},addr={address} |
                awk '{{ key = $1; $1 = ""; all[key] = all[key] $0 }} END {{ for (key in all) print key "=" all[key] }}'
            echo groups=$(id -Gn {name}); echo "ageing=$(getent shadow {name} | cut -d: -f3,5,8)"
            shell=$(getent passwd {name} | cut -d: -f7); echo "shell=$shell"
            [ -x "${{shell:-/bin/sh}}" ] || echo broken=yes
            echo nologin=$(ls /etc/nologin /run/nologin 2>/dev/null)""",
        ).stdout
    )

    def found(id: str, why: str, evidence: object, *commands: str) -> Symptom:
        cause = f"{user} cannot log in: {why}"
        return Symptom(id, (node,), cause, f"{said}\n{evidence}".strip(), commands=commands, root=True)

    if "nologin" not in state:  # The last line of the answer.
        return None
    for keyword, value, remedy in _against(state, user):
        for line in find_lines(exam, node, _CONFIG, rf"^{keyword}[\s=]+{value}"):
            edit = line.edit(f"s/$/ {remedy}/") if remedy else line.comment_out
            reload = reload_command(exam, node)
            return found("sshd-override", f"sshd obeys `{line.text}`, at {line.place}", line, f"{edit} && {reload}")
    if state["nologin"] and user != "root":
        return found("nologin", f"{state['nologin']} shuts out all but root", "", f"rm {state['nologin']}")
    if "broken" in state or state["shell"].endswith(("/nologin", "/false", "/true")):
        return found("login-shell", f"the login shell is {state['shell']}", "", f"usermod --shell /bin/bash {name}")
    changed, valid_for, expires = (
        int(days) if days.isdigit() else None for days in (state["ageing"] + "::").split(":")[:3]
    )
    today = time.time() // 86400
    if expires is not None and expires <= today:
        return found("account-expired", "the account has expired", "", f"chage --expiredate -1 {name}")
    if changed == 0 or (changed and valid_for is not None and changed + valid_for < today):
        command = f'chage --lastday "$(date +%F)" --maxdays -1 {name}'
        return found("account-expired", "the password has expired", "", command)
    home = exam.facts[node].accounts[user].home
    for match in re.finditer(r"bad ownership or modes for \w+ (\S+)", log):
        if (path := match[1]).startswith(f"{home}/") or path == home:
            listing = exam.on(node, f"stat -c '%A %U:%G %n' {quote(path)}").stdout
            command = f"chown -h {name} {quote(path)} && chmod go-w {quote(path)}"
            return found("ssh-key-perms", f"{path} has the wrong owner or mode", f"{match[0]}\n{listing}", command)
    for message, files, pattern in _GATES:
        if message in f"{log}\n{said.lower()}" and (lines := find_lines(exam, node, files, pattern)):
            line = next((line for line in lines if user in line.text), lines[0])
            return found("login-refused", f"{line.place} forbids it", line, line.comment_out)
    return None


def _against(state: dict[str, str], user: str) -> list[tuple[str, str, str]]:
    """sshd's effective settings that keep the user out: keyword, a pattern for the value, and what to append."""
    words, groups = {key: value.split() for key, value in state.items()}, state["groups"].split()

    def lists(keyword: str, names: list[str]) -> bool:
        return any(fnmatchcase(name, pattern.partition("@")[0]) for pattern in words.get(keyword, []) for name in names)

    def only(keyword: str, *harmless: str) -> bool:
        return bool(words.get(keyword)) and not set(harmless) & set(words[keyword])

    tests = [
        (
            user == "root" and only("permitrootlogin", "yes", "without-password", "prohibit-password"),
            "PermitRootLogin",
            "(no|forced)",
            "",
        ),
        (only("pubkeyauthentication", "yes"), "PubkeyAuthentication", "no", ""),
        (lists("denyusers", [user]), "DenyUsers", "", ""),
        (lists("denygroups", groups), "DenyGroups", "", ""),
        ("allowusers" in words and not lists("allowusers", [user]), "AllowUsers", "", user),
        ("allowgroups" in words and not lists("allowgroups", groups), "AllowGroups", "", groups[0] if groups else ""),
        (only("authenticationmethods", "any", "publickey"), "AuthenticationMethods", "", ""),
        (only("authorizedkeysfile", ".ssh/authorized_keys", "%h/.ssh/authorized_keys"), "AuthorizedKeysFile", "", ""),
        (only("forcecommand", "none"), "ForceCommand", "", ""),
        (only("chrootdirectory", "none"), "ChrootDirectory", "", ""),
        ("0" in words.get("maxsessions", []), "MaxSessions", "0", ""),
        (
            "ed25519" not in state.get("pubkeyacceptedalgorithms", "ed25519"),
            "PubkeyAccepted(Algorithms|KeyTypes)",
            "",
            "",
        ),
    ]
    return [(keyword, value, remedy) for applies, keyword, value, remedy in tests if applies]


def noisy_line(exam: Exam, node: str, user: str) -> Line | None:
    """Trace the start-up files as a remote command's shell reads them, up to the line that prints, exits or hangs."""
    trace = "PS4='+@${BASH_SOURCE}:${LINENO}@ '; set -x; . /etc/bash.bashrc; . ~/.bashrc; set +x; echo +end"
    said = exam.on(node, f"cd ~{quote(user)}; HOME=$PWD timeout $((3 * PACE)) bash -c {quote(trace)} 2>&1", user).stdout
    place = None
    for line in said.splitlines():
        if match := re.match(r"\++@(.*?):(\d+)@ (.*)", line):
            place = Line(match[1], int(match[2]), excerpt(match[3])) if match[1] else place
        elif line == "+end":
            return None
        elif place and not re.search(r"\$?'[^']*$", place.text):  # Else this continues a traced command.
            break
    return place


def invalid_config(exam: Exam, node: str) -> Symptom:
    complaint = exam.facts[node].sshd_complaint or ""
    match = re.search(r"(/\S+?):? line (\d+)", complaint)
    cause = "sshd's configuration is invalid, so its next restart would lock everyone out"
    commands = (f"{Line(match[1], int(match[2]), '').comment_out} && sshd -t",) if match else ()
    return Symptom(
        "sshd-lockout", (node,), cause, complaint, "Do not restart sshd until `sshd -t` is silent.", commands, root=True
    )
