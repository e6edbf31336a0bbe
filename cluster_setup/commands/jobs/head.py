"""The head as the administrator reaches it: by the inventory's login, which then becomes the job's user."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from cluster_setup.client.description import Description
from cluster_setup.client.head import Head
from cluster_setup.client.run.checks import check_user
from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, open_run
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.remote import NodeError, Remote, Stream
from cluster_setup.core.remote.batch import as_user
from cluster_setup.core.remote.login import as_login
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.shell import Shell, sh, words
from cluster_setup.features.jobs.describing import outline
from cluster_setup.features.users.settings import UserSettings


@dataclass(frozen=True)
class AdminLogin(Head):
    """Runs scripts on the head as `user`, through the administrator's connection."""

    node: Remote
    user: str
    description: Description

    def ask(self, script: Shell, failure: str) -> str:
        return self._check(script, self.user, failure)

    def submit(self, program: Shell, failure: str) -> str:
        return self._check(as_login(self.user, ["bash", "-c", program.quoted]), "root", failure)

    def stream(self, script: Shell) -> Stream:
        return self.node.stream(as_user(self.user, script))

    def in_terminal(self, path: str) -> int:
        """Run the script in a terminal through the `ssh` command, which like sudo asks for passwords itself."""
        data = self.node.host.data
        options = {
            "User": data.get("ssh_user"),
            "Port": data.get("ssh_port"),
            "IdentityFile": data.get("ssh_key"),
            "UserKnownHostsFile": data.get("ssh_known_hosts_file"),
        }
        ssh = ["ssh", "-t", *(f'-o{name}="{value}"' for name, value in options.items() if value)]
        ssh += ["-F", str(config)] if (config := data.get("ssh_config_file")) else []
        # On a terminal of its own, the user's session cannot type into the administrator's.
        login = words("runuser", "--login", self.user, "--shell", "/bin/bash", "--command", words("bash", path).quoted)
        command = sh('[ $(id -u) = 0 ] || set -- sudo; [ ! -t 0 ] || pty=--pty; exec "$@" {login} $pty', login=login)
        try:
            return subprocess.call(
                [*ssh, "--", data.get("ssh_hostname") or self.node.name, words("sh", "-c", command.quoted)]
            )
        except FileNotFoundError:
            raise ClusterSetupError("--interactive needs the ssh command. Install OpenSSH's client.") from None

    def acting_for(self, user: str) -> Head:
        return replace(self, user=user)

    def _check(self, script: Shell, user: str, failure: str) -> str:
        outcome = self.node.run(script, user=user)
        if not outcome.ok:
            raise ClusterSetupError(f"{failure}\n{outcome.complaint}".strip())
        return outcome.stdout


@contextmanager
def open_jobs_run(inventory: str, user: str | None) -> Iterator[Run]:
    """Yield a run that has yet to connect. A `NodeError` in the block is raised again with the head's name."""
    with open_run(load_inventory(inventory), Progress()) as run:
        if user and not run.cluster.settings[UserSettings].user_groups:  # Only the head knows the groups' members.
            check_user(user, outline(run.cluster))
        try:
            yield run
        except NodeError as error:
            raise error.on(run.cluster.head.name) from None


def acting_user(run: Run, user: str | None) -> str:
    """Check and return the user whom the administrator acts for. Call it once the head has named the job users."""
    check_user(user := user or run.cluster.job_user, outline(run.cluster))
    return user


@contextmanager
def open_head(inventory: str, user: str | None) -> Iterator[Head]:
    """Yield the head. No other node is contacted, so none that is down delays a command."""
    with open_jobs_run(inventory, user) as run:
        node = run.connect_to_head()
        yield AdminLogin(node, acting_user(run, user), outline(run.cluster))
