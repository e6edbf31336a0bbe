"""SSH's part in `remove`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cluster_setup.core.removal import Removal, unless_shared
from cluster_setup.core.resources.block import Block
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.ssh.survey import SshFacts
from cluster_setup.features.users.settings import UserSettings


def users_with_the_heads_key(context: NodeContext) -> list[str]:
    """Return the users whose key on this node is the same as on the head.

    Their home is shared, or was copied. Either way the node has a key that the others must go on accepting.
    """
    on_head = context.survey.head[SshFacts].user_keys
    return [user for user, key in context.facts[SshFacts].user_keys.items() if key == on_head.get(user)]


def _leave(context: NodeContext, declared: Sequence[Resource]) -> Iterator[Resource]:
    """Take the nodes' keys out of each authorized_keys. A user's `ssh_keys` stay, since someone may log in by them."""
    users = context.settings[UserSettings].users
    for resource in declared:
        if isinstance(resource, Block) and resource.path.endswith("/authorized_keys"):
            outside = users[resource.user].ssh_keys if resource.user in users else ()
            yield unless_shared(context, replace(resource, lines=outside, own=()))


REMOVAL = Removal(leave=_leave)
