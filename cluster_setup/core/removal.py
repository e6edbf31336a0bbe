"""What a feature does when a node leaves the cluster."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.resource import Difference, Resource
from cluster_setup.core.results import Change
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey import Survey

_ON_A_SHARE = "on a share\n"


@dataclass(frozen=True, kw_only=True)
class Removal:
    """A feature's part in `remove`. It need not delete the files that its stage wrote: `--undo` does that."""

    objections: Callable[[Cluster, Collection[str]], Iterable[str]] = lambda cluster, leaving: ()
    """Yields a message for each reason why the cluster cannot do without these nodes."""
    without: Callable[[Cluster, Collection[str]], Cluster] = lambda cluster, leaving: cluster
    """Returns the cluster with these nodes taken out of the feature's settings."""
    drain: Callable[[Survey, Remote, Collection[str], float, Callable[[Change], None]], dict[str, NodeError]] = (
        lambda survey, head, leaving, deadline, report: {}
    )
    """Keeps new work off the leaving nodes, reports each change, and waits for their work until the deadline.

    Returns the errors of the nodes that are still busy.
    """
    leave: Callable[[NodeContext, Sequence[Resource]], Iterable[Resource]] = lambda context, declared: ()
    """Yields the resources to apply on a leaving node, given those that the stages declare for that node."""


def node_busy(jobs: str) -> NodeError:
    """Return the error of a node that cannot leave yet, since these jobs run on it."""
    fix = "Slurm gives the node no new jobs. Remove it again when these have ended, or give --wait SECONDS."
    return NodeError("jobs are still running on the node", jobs, fix, "node-busy")


@dataclass(frozen=True)
class UnlessShared(Resource):
    """A wrapper that skips a resource if links lead from its file into a share, since other nodes use that file."""

    inner: Resource
    shares: tuple[str, ...]
    """The shares that we mount. Their paths are not resolved, since their server may be down."""
    site_shares: tuple[str, ...]
    """The shares that the site has set up. Their paths are resolved, since they may be links themselves."""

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
            resolved=[sh('"$(readlink -m {path} || echo {path})"', path=path) for path in self.site_shares],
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
