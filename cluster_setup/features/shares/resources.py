"""Exports and mounts."""

from dataclasses import dataclass

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.resource import Difference, Resource, fields
from cluster_setup.core.resources.running_work import work_listing
from cluster_setup.core.shell import Shell, sh, sh_file


@dataclass(frozen=True)
class Exported(Resource):
    """The running server's table has the directory for these clients, with these options."""

    path: str
    clients: tuple[str, ...]
    options: tuple[str, ...]
    volatile = True

    def probe(self) -> Script:
        text = sh(
            """[ ! -e {table} ] || awk -v path="$(readlink -m {path})" '$1 == path' {table}""",
            table="/var/lib/nfs/etab",
            path=self.path,
        )
        return Script(text)

    def compare(self, seen: str) -> Difference | None:
        entries = (line.split()[1].rstrip(")").partition("(") for line in seen.splitlines())
        served = {client for client, _, options in entries if set(self.options) <= set(options.split(","))}
        return None if served >= set(self.clients) else Difference(f"export {self.path}", update=True)

    def apply(self, node: Remote, seen: str) -> None:
        node.check(sh("exportfs -ra"))


@dataclass(frozen=True)
class Mount(Resource):
    """What fstab has for `path` is mounted, and answers."""

    path: str
    sources: tuple[str, ...]
    """Ways to write the one source: `server:/directory`, or a local directory for a bind mount."""
    read_only: bool = False
    ours: bool = True
    """Whether its line in fstab is ours, and not the administrator's."""
    volatile = True

    @property
    def _is_bind(self) -> bool:
        return self.sources[0].startswith("/")

    def probe(self) -> Script:
        bound = self.sources[0] if self._is_bind else ""
        return Script(sh_file(__name__, "examine_mount.sh", path=self.path, bound=bound), timeout=40)

    def compare(self, seen: str) -> Difference | None:
        state = fields(seen)
        source = state.get("source")
        if source is None and state["entry"]:
            raise NodeError(
                f"mounting the share on {self.path} would hide the files that are there",
                f"the directory holds {state['entry']!r}",
                f"Move the files out of {self.path}, or give the share another path.",
                id="mount-hides-files",
            )
        if source is None:
            return Difference(f"mount {self.sources[0]} on {self.path}")
        if source not in self.sources and self.ours and "automount" in state and ":" in source:
            return Difference(f"mount {self.sources[0]} on {self.path}, in place of {source}")
        if source not in self.sources:
            raise NodeError(
                f"{self.path} has {source} mounted, not {self.sources[0]}",
                fix=f"Unmount it (umount {self.path}), or give the share another path. "
                "If that mount is the share already, set the share's server to None.",
                id="mount-conflict",
            )
        if "silent" in state:
            return Difference(f"mount {self.path} again: it does not answer")
        if not self._is_bind and ("ro" in state["options"].split(",")) != self.read_only:
            return Difference(f"mount {self.path} again, {'read-only' if self.read_only else 'writable'}")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        answers = sh("timeout -s KILL 60 stat -f {path}/.", path=self.path)
        # If it was the server that was down, the mount comes back by itself, and jobs that use it go on.
        if "silent" in fields(seen) and node.run(answers, timeout=70).ok:
            seen = node.check(self.probe().text)
            if not self.compare(seen):
                return
        node.check(
            sh_file(__name__, "mount.sh", path=self.path, again="source" in fields(seen)),
            timeout=240,
            fix=f"Check that {self.sources[0]} is exported to this node and that no firewall blocks TCP port 2049.",
        )


def work_on_dropped_mounts(fstab: str) -> Shell:
    """Return shell text that lists the work which uses a mount of ours that the new text `fstab` drops."""
    return work_listing(sh("using_dropped_mounts {fstab}", fstab=fstab))
