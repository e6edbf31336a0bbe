"""Why work on a node failed, in words that name the fix."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent
from traceback import extract_tb
from typing import Literal

from paramiko import SSHClient

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.remote import host_keys
from cluster_setup.core.results import Command, Finding
from cluster_setup.core.shell import Shell
from cluster_setup.core.text import excerpt

PROVISION_AGAIN = "Remove the cause that is shown, then run `cluster-setup provision` again."

_SUDO_RULE = "As root on the node, let the login user run sudo: add `<user> ALL=(ALL) NOPASSWD: ALL` with visudo"
# The words of sudo and of sudo-rs, the cause, and the fix. Single words would not do: the login's start-up files may
# have printed anything before them, and sudo-rs quotes each line of sudoers that it does not know, such as requiretty.
_SUDO_REFUSALS = (
    (
        r"must have a tty",
        "sudo insists on a terminal",
        "Remove `Defaults requiretty` from the node's sudoers with visudo.",
    ),
    (
        r"sudo: (command )?not found",
        "sudo is not installed",
        "Install sudo on the node, or log in as root (ssh_user).",
    ),
    (
        r"incorrect (password|authentication) attempt|sudo(-rs)?: authentication failed, try again",
        "sudo refused the password",
        "Correct the password of sudo_password_env or _sudo_password.",
    ),
    (
        r"(a password|interactive authentication|interaction) is required",
        "sudo wants a password",
        f"{_SUDO_RULE}; or set sudo_password_env in the inventory.",
    ),
    (r"sudo(-rs)?: |sudoers|sorry, user ", "the login user may not use sudo", f"{_SUDO_RULE}."),
)


@dataclass(unsafe_hash=True)  # Not frozen, since Python sets attributes of an exception.
class NodeError(ClusterSetupError):
    """What is wrong at one node. It is raised, or kept until it is known to matter, and reported as a `Finding`."""

    cause: str
    evidence: str = ""
    fix: str = PROVISION_AGAIN
    id: str = "change-failed"
    command: Shell | None = None
    """A command that is part of the fix, to be run on the controller."""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return self.cause

    @property
    def commands(self) -> tuple[Command, ...]:
        return (Command((), self.command),) if self.command else ()

    def on(self, node: str) -> ClusterSetupError:
        """Return an error whose message has the node, cause, evidence and fix, for a command that has no report."""
        finding = self.finding(node)
        lines = (f"{node}: {finding.cause}", indent(finding.evidence, "  | "), f"Fix: {finding.fix}")
        return ClusterSetupError("\n".join(filter(None, lines)))

    def finding(self, node: str) -> Finding:
        fix = "\n".join([self.fix, *map(str, self.commands)])
        return Finding(
            id=self.id,
            severity=self.severity,
            nodes=(node,),
            cause=self.cause,
            evidence=self.evidence,
            fix=fix,
            commands=self.commands,
        )


def unreachable(node: str, error: object, client: SSHClient | None) -> NodeError:
    """Describe why an SSH connection failed or was lost."""
    evidence = excerpt(str(error))
    if changed := host_keys.changed_key(error, client):
        cause = "the node's SSH host key is not the one on record"
        fix = f"If you know why, as after a reinstall, provision with --accept-host-key {node}. Or forget the old key:"
        return NodeError(cause, evidence, fix, "host-key-changed", changed.forget_command)
    if "host key" in evidence.lower():
        cause = "the node's SSH host key, or its jump host's, is not on record"
        fix = "Log in to the node once with ssh, which says what to do about the key."
        return NodeError(cause, evidence, fix, "host-key-changed")
    if "private key" in evidence.lower():
        fix = "Check ssh_key. If the key has a passphrase, set ssh_key_password_env, or use an SSH agent."
        return NodeError("the controller's SSH key cannot be used", evidence, fix, id="unreachable")
    if "No existing session" in evidence:
        evidence = "the port is open, but no SSH server answered in time"
    if "No authentication methods" in evidence:
        fix = "Set ssh_key or ssh_password_env (for init, give --key or --password), or add a key to your SSH agent."
        return NodeError("the controller has no SSH key or password to log in with", evidence, fix, id="unreachable")
    if "Authentication failed: transport shut down" in evidence:  # For a wrong key, sshd would have asked again.
        cause = "sshd hung up during the login, as it does when PAM refuses the account"
        fix = (
            "As root on the node, look for /run/nologin or /etc/nologin, an expired account, or a rule of pam_access. "
            "sshd's journal says which. If it says `Too many authentication failures`, set ssh_key."
        )
        return NodeError(cause, evidence, fix, id="unreachable")
    if "Authentication" in evidence:
        fix = "Check ssh_user and ssh_key (for init, --user and --key)."
        return NodeError("the SSH login was refused", evidence, fix, id="unreachable")
    fix = "Check that the node is up and runs sshd, and its ssh_hostname and ssh_port."
    return NodeError("the node cannot be reached over SSH", evidence, fix, id="unreachable")


def large_packets_lost() -> NodeError:
    fix = (
        "Something between the controller and the node has a smaller MTU than they do, or filters by size. "
        "`ping -M do -s SIZE` finds the size. Raise the MTU there, or lower the node's."
    )
    evidence = "Over SSH a short command runs, and a long one never arrives."
    return NodeError("full-size packets are lost on the way to the node", evidence, fix, id="unreachable")


def unexpected(error: Exception) -> NodeError:
    """Describe an exception that nobody foresaw. The usual cause is an answer that could not be parsed."""
    frame = extract_tb(error.__traceback__)[-1]
    evidence = excerpt(f"{type(error).__name__}: {error}"[:500]) + f" ({Path(frame.filename).name}:{frame.lineno})"
    fix = "See whether the node's programs are damaged or replaced. If not, report this as a bug in cluster-setup."
    return NodeError("the node gave an answer that cluster-setup cannot handle", evidence, fix, id="unexpected-answer")


def sudo_unusable(stderr: str) -> NodeError | None:
    """Describe why sudo refused, from what it printed. Return None if none of that is sudo's."""
    for pattern, cause, fix in _SUDO_REFUSALS:
        if re.search(pattern, stderr, re.IGNORECASE):
            return NodeError(cause, excerpt(stderr), fix, id="sudo-unusable")
    return None
