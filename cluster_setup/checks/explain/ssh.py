"""Why ssh on one node does not get through to another, by a fault on its own side."""

import re
from shlex import quote

from cluster_setup.checks.check import Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.checks.explain.lines import Line, find_lines

OWN_FAULT = re.compile(r"Host key verification|Could not resolve|Bad owner|Bad configuration|UNPROTECTED|not found")

# Options that would send the login elsewhere or withhold the key, each with what it should be.
_USUAL = {
    "hostname": "{target}|{address}",
    "user": "{user}",
    "port": "{port}",
    "proxycommand": "none",
    "proxyjump": "none",
    "pubkeyauthentication": "true|yes",
    "identityfile": ".*id_ed25519.*",
    "remotecommand": "none",
    "globalknownhostsfile": ".*/etc/ssh/ssh_known_hosts.*",
}


def client_fault(exam: Exam, node: str, user: str, target: str, said: str) -> Symptom | None:
    def found(id: str, why: str, evidence: object, command: str) -> Symptom:
        cause = f"{user} cannot log in from there to other nodes: {why}"
        return Symptom(id, (node,), cause, f"{said}\n{evidence}".strip(), commands=(command,), root=True)

    if match := re.search(r"Bad owner or permissions on (\S+)|Permissions \d+ for '(.*)' are too open", said):
        path = match[1] or match[2]
        owner, mode = ("root", 644) if path.startswith("/etc/") else (quote(user), 600)
        command = f"chown -h {owner} {quote(path)} && chmod {mode} {quote(path)}"
        return found("ssh-key-perms", f"{path} has the wrong owner or mode", "", command)
    if match := re.search(r"(/\S+?):? line (\d+): (Bad|no argument|unsupported)", said):
        line = Line(match[1], int(match[2]), "")
        return found("ssh-config", f"ssh rejects {line.place}", "", line.comment_out)
    if match := re.search(r"Offending \S+ key in (\S+/\.ssh/known_hosts):(\d+)", said):
        line = Line(match[1], int(match[2]), "")
        return found("host-key-changed", f"{line.place} has an old host key of {target}", "", line.comment_out)

    values = {"target": re.escape(exam.label(target)), "address": exam.facts[target].address, "user": re.escape(user)}
    effective = exam.on(node, f"ssh -G {quote(exam.label(target))}", user).stdout
    files = f"~{quote(user)}/.ssh/config /etc/ssh/ssh_config.d/*.conf /etc/ssh/ssh_config"
    for option, usual in _USUAL.items():
        given = re.findall(rf"(?m)^{option} (.*)", effective)
        pattern = usual.format(**values, port=exam.facts[target].ssh_port)
        if given and not any(re.fullmatch(pattern, value, re.IGNORECASE) for value in given):
            lines = find_lines(exam, node, files, rf"^{option}\b")
            for line in sorted(lines, key=lambda line: given[0] not in line.text):
                return found("ssh-config", f"ssh obeys `{line.text}`, at {line.place}", line, line.comment_out)
    return None
