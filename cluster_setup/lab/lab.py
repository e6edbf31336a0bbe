"""A lab, as the commands and the tests use it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cluster_setup.core.errors import ClusterSetupError, UsageError
from cluster_setup.core.shell import sh, words
from cluster_setup.lab import containers, inventory, lifecycle, network, proxy, sources, ssh
from cluster_setup.lab.daemons import BOOT_ID, Daemon
from cluster_setup.lab.host import run
from cluster_setup.lab.installer import conda_installer
from cluster_setup.lab.plan import LOGIN, Plan, Site


@dataclass(frozen=True)
class Lab:
    """A practice cluster on this machine. Start one with `up`, or find a running one with `open`."""

    site: Site
    plan: Plan

    @classmethod
    def up(
        cls,
        name: str = "default",
        nodes: int = 3,
        vm: bool = False,
        release: str = "bookworm",
        preinstall: Iterable[str] = (),
        image: str | Path | None = None,
    ) -> "Lab":
        """Start a lab and wait until all its nodes answer SSH.

        `preinstall` adds Debian packages to their image. `image` is a cloud image to boot instead.
        """
        plan = Plan(nodes, vm, release, tuple(preinstall), str(Path(image).resolve()) if image else None)
        return cls.start(name, plan)

    @classmethod
    def start(cls, name: str, plan: Plan, meanwhile: Callable[[], object] = lambda: None) -> "Lab":
        """Start the lab that `plan` describes, and wait until all its nodes answer SSH."""
        lab = cls(Site(name), plan)
        lifecycle.create(lab.site, lab.plan, meanwhile)
        return lab

    @classmethod
    def open(cls, name: str = "default") -> "Lab":
        """Return the lab of this name, which must have finished starting."""
        site = Site(name)
        return cls(site, lifecycle.recorded_plan(site))

    def down(self) -> None:
        """Stop the lab and delete its files."""
        lifecycle.remove(self.site)

    @property
    def nodes(self) -> list[str]:
        return list(self.plan.addresses)

    @property
    def directory(self) -> Path:
        return self.site.directory

    @property
    def inventory(self) -> Path:
        """The lab's inventory. It is written on first use, since it needs the conda installer built."""
        path = self.directory / "inventory.py"
        if not path.exists():
            path.write_text(inventory.render(self.plan.addresses, self.settings(), conda_installer()))
        return path

    def address(self, node: str) -> str:
        if node not in self.nodes:
            raise UsageError(f"The lab has no node {node!r}. It has {', '.join(self.nodes)}.")
        return self.plan.addresses[node]

    def is_running(self, node: str) -> bool:
        return Daemon(self.site, node).pid is not None

    def settings(self) -> dict[str, str | None]:
        """Return the settings that every inventory for this lab needs."""
        settings = {
            "ssh_user": LOGIN,
            "ssh_key": str(self.site.key),
            "ssh_known_hosts_file": str(self.site.known_hosts),
            "proxy": proxy.URL,
            "ca_bundle": sources.ca_bundle(),
        }
        return settings if self.plan.vm else settings | {"nfs_server": None}

    def controller(self, argv: Sequence[str | Path]) -> list[str]:
        """Return the command line that runs `argv` on this machine, but inside the lab's network."""
        self._require_network()
        return [*network.inside(self.site), *map(str, argv)]

    def shell(self, node: str, command: str | None, user: str = "root", terminal: str | None = None) -> list[str]:
        """Return the command line that runs `command`, or else an interactive shell, in `user`'s login on the node.

        It is valid until the node reboots. With `terminal`, a value for TERM, the command gets a pseudo-terminal.
        """
        address = self.address(node)
        self._require_network()
        login = ["runuser", "--login", "--shell=/bin/bash"]
        if terminal:
            login = ["env", f"TERM={terminal}", *login, "--pty"]
        if command is not None:
            login.append(f"--session-command={command}")
        login += ["--", user]
        if self.plan.vm:
            return ssh.login(self.site, address, words("sudo", login), terminal=bool(terminal))
        return [*containers.enter(self.site, node), *login]

    def reboot(self, *nodes: str) -> None:
        """Reboot these nodes, or else all, and wait until they answer SSH again."""
        boots = {node: run(*self.shell(node, words("cat", BOOT_ID))).strip() for node in nodes or self.nodes}
        # A timer, so that the command returns before its connection is cut.
        reboot = sh("systemd-run --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot")
        for node in boots:
            run(*self.shell(node, reboot))
        lifecycle.await_boot(self.site, self.plan, boots)

    def _require_network(self) -> None:
        if not network.exists(self.site):
            raise ClusterSetupError(
                f"The lab {self.site.name!r} has stopped, as labs do when this machine restarts. "
                f"Remove it with `{self.site.command('down')}` and start a new one."
            )
