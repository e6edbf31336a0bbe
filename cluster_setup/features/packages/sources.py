"""Where a node's system packages come from, besides its own sources."""

from collections.abc import Collection
from pathlib import Path

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.resources.file import text_of
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.packages.hooks import PACKAGE_FILES, REPOSITORIES
from cluster_setup.features.packages.settings import PackageNodeSettings


def repositories_of(cluster: Cluster, node: Node) -> dict[str, Repository]:
    """Return the repositories that other features need, and the node's own."""
    return dict(REPOSITORIES.gather(cluster)) | node.settings[PackageNodeSettings].repositories


def package_files(cluster: Cluster, node: Node, skipped: Collection[str] = ()) -> tuple[Path, ...]:
    """Return the controller's rpm files that the node needs, except those of skipped stages."""
    wanted = (files for files in PACKAGE_FILES.gather(cluster) if files.stage not in skipped)
    return tuple(file for files in wanted for file in files.of_node(node))


def sources_ready(context: NodeContext) -> Shell:
    """Return a shell test of whether the repositories have been added, as the inventory defines them."""
    manager, test = context.distro.manager, sh("true")
    for name, repository in repositories_of(context.cluster, context.node).items():
        if repository.package:
            added = sh('[ "$({installed})" ]', installed=manager.installed([repository.package]))
        else:
            path, content = manager.repository(name, repository, key_path(name))
            added = sh("printf %s {text} | cmp -s - {path}", text=text_of(*content), path=path)
        test = sh("{test} && {added}", test=test, added=added)
    return test


def key_path(repository: str) -> str:
    """Return the path of a repository's signing key on a node."""
    return f"/etc/cluster-setup/keys/{repository}.asc"
