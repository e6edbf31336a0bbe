"""MUNGE's part in `remove`: a node that leaves the cluster gives up the key."""

from collections.abc import Iterator

from cluster_setup.core.paths import BACKUPS
from cluster_setup.core.removal import unless_shared
from cluster_setup.core.resources.file import File
from cluster_setup.core.resources.resource import Ensure, Resource
from cluster_setup.core.resources.service import stopped
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.munge.survey import MUNGE_KEY, MungeFacts


def give_up_key(context: NodeContext) -> Iterator[Resource]:
    """Stop MUNGE and delete its key, if that is the cluster's. Delete our backups of the key in any case."""
    if context.facts[MungeFacts].key_checksum == context.survey.head[MungeFacts].key_checksum:
        yield stopped("munge")
        yield unless_shared(context, File(MUNGE_KEY, None))
    yield _no_backups()


def _no_backups() -> Resource:
    copies = sh("{backups}/*/files{key} {backups}/*/undone{key}", backups=BACKUPS, key=MUNGE_KEY)
    none = sh('[ -z "$(find {copies} 2>/dev/null)" ]', copies=copies)
    return Ensure("remove the backups of the MUNGE key", test=none, fix=sh("rm -f {copies}", copies=copies))
