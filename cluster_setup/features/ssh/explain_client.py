"""Why ssh on one node does not get through to another, by a fault on its own side."""

import re

from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import Line, find_lines
from cluster_setup.core.diagnosis.explain.rights import acting_as
from cluster_setup.core.shell import Shell, sh, words
from cluster_setup.features.ssh.paths import SSH_CONFIG

OWN_FAULT = re.compile(r"Host key verification|Could not resolve|Bad owner|[Bb]ad configuration|UNPROTECTED|not found")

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
_BAD_MODE = re.compile(r"Bad owner or permissions on (/\S+)|Permissions \d+ for '(/.*)' are too open")
_BAD_LINE = re.compile(r"(/\S+?):? line ([0-9]+): (Bad|no argument|unsupported)")


def client_fault(run: CheckRun, node: str, user: str, target: str, said: str) -> Symptom | None:
    """A user can make ssh name any path, so root edits only what it names on reading the system's files alone."""

    def found(id: str, why: str, evidence: object, command: Shell) -> Symptom:
        cause = f"{user} cannot log in from there to other nodes: {why}"
        return Symptom(id, (node,), cause, f"{said}\n{evidence}".strip(), commands=(command,), root=True)

    label = run.label(target)
    system = run.on(node, words("ssh", "-G", "-F", SSH_CONFIG, label)).stderr
    effective = run.on(node, words("ssh", "-G", label), user)
    for editor, complaint in (("root", system), (user, f"{effective.stderr}\n{said}")):
        if match := _BAD_MODE.search(complaint):
            path = match[1] or match[2]
            return found("ssh-key-perms", f"{path} has the wrong owner or mode", "", _own_mode(editor, path))
        if match := _BAD_LINE.search(complaint):
            line = Line(match[1], int(match[2]), editor=editor)
            return found("ssh-config", f"ssh rejects {line.place}", "", line.comment_out)
    if match := re.search(r"Offending \S+ key in (/\S+/\.ssh/known_hosts):([0-9]+)", said):
        line = Line(match[1], int(match[2]), editor=user)
        return found("host-key-changed", f"{line.place} has an old host key of {target}", "", line.comment_out)

    values = {"target": re.escape(label), "address": run.facts[target].address, "user": re.escape(user)}
    files = sh("~{user}/.ssh/config /etc/ssh/ssh_config.d/*.conf /etc/ssh/ssh_config", user=user)
    for option, usual in _USUAL.items():
        given = re.findall(rf"(?m)^{option} (.*)", effective.stdout)
        pattern = usual.format(**values, port=run.facts[target].ssh_port)
        if given and not any(re.fullmatch(pattern, value, re.IGNORECASE) for value in given):
            matches = find_lines(run, node, files, rf"^{option}\b", user=user)
            for line in sorted(matches, key=lambda line: given[0] not in line.text):
                obeyed = f"the option {option}" if line.is_private else f"`{line.text}`"
                return found("ssh-config", f"ssh obeys {obeyed}, at {line.place}", line, line.comment_out)
    return None


def _own_mode(user: str, path: str) -> Shell:
    """A user takes over a file in a directory of their own by replacing it with a copy, which `sed -i` does."""
    if user == "root":
        return sh(
            "chown -h root {path} && chmod {mode} {path}", path=path, mode=644 if path.startswith("/etc/") else 600
        )
    copy, close = acting_as(user, "sed", "-i", "--follow-symlinks", "", path), acting_as(user, "chmod", "600", path)
    return sh("{copy} && {close}", copy=copy, close=close)
