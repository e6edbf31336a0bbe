"""What a feature does when a node leaves the cluster."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.remote import Remote, Script
from cluster_setup.core.resources.resource import Difference, Resource
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import NodeContext

_ON_A_SHARE = "on a share\n"


@dataclass(frozen=True, kw_only=True)
class Removal:
    """A feature's part in `remove`. The files that its stage wrote are taken off by `--undo` without its help."""

    objections: Callable[[Cluster, Collection[str]], Iterable[str]] = lambda cluster, leaving: ()
    """Yields a message for each reason why the cluster cannot do without these nodes."""
    without: Callable[[Cluster, Collection[str]], Cluster] = lambda cluster, leaving: cluster
    """Takes these nodes out of its settings."""
    leave: Callable[[NodeContext, Sequence[Resource]], Iterable[Resource]] = lambda context, declared: ()
    """What a leaving node must give up. It is given the resources that the stages declare for that node."""


@dataclass(frozen=True)
class UnlessShared(Resource):
    """Another resource, which is left out if links lead from its file into a share: the other nodes use that file."""

    inner: Resource
    shares: tuple[str, ...]
    """Those that we mount. They are not looked at, since their server may be down."""
    sites_shares: tuple[str, ...]
    """Those that the site has set up, whose paths may be links themselves."""

    def probe(self) -> Script:
        inner = self.inner.probe()
        text = sh(
            """real=$(readlink -m {path})
            set -- {shares} {resolved}
            for share; do
                [[ $real != "$share"/* ]] || { printf %s {answer}; exit; }
            done
            {probe}""",
            path=self.writes() or "/",
            shares=self.shares,
            resolved=[sh('"$(readlink -m {path} || echo {path})"', path=path) for path in self.sites_shares],
            answer=_ON_A_SHARE,
            probe=inner.text,
        )
        return Script(text, inner.timeout, inner.user)

    def compare(self, seen: str) -> Difference | None:
        return None if seen == _ON_A_SHARE else self.inner.compare(seen)

    def apply(self, node: Remote, seen: str) -> None:
        self.inner.apply(node, seen)

    def writes(self) -> str | None:
        return self.inner.writes()

    def reload(self) -> Shell:
        return self.inner.reload()


def unless_shared(context: NodeContext, resource: Resource) -> Resource:
    """Wrap the resource so that it does nothing if its file turns out to lie on a share."""
    ours = tuple(path for path, we_mount in context.cluster.shared_paths.items() if we_mount)
    sites = tuple(path for path, we_mount in context.cluster.shared_paths.items() if not we_mount)
    return UnlessShared(resource, ours, sites, for_user=resource.for_user)
