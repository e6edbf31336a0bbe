"""Whether the job users can read a conda whose permissions are not ours to change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cluster_setup.core.names import first_few
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.shell import lines, sh_file, words


@dataclass(frozen=True)
class Readable(Resource):
    """The job users' access to conda. It changes nothing, and raises an error if a user is locked out."""

    prefix: str
    environments: Sequence[str]
    """The environments' paths."""
    users: Mapping[str, Sequence[str]]
    """Each job user, with the groups that the inventory gives that user."""

    def probe(self) -> Script:
        files = [f"{self.prefix}/bin/conda", f"{self.prefix}/etc/profile.d/conda.sh"]
        paths = [*files, *(f"{env}/bin/python" for env in self.environments)]
        looks = (words("look", user, groups) for user, groups in self.users.items())
        return Script(lines(sh_file(__name__, "conda_access.sh", paths=paths), *looks))

    def compare(self, seen: str) -> None:
        if not (blocked := [line.split(" ", 1) for line in seen.splitlines()]):
            return
        obstacle = blocked[0][1]
        users = [user for user, blocker in blocked if blocker == obstacle]
        who = first_few(users, 3)
        raise NodeError(
            f"{who} cannot use the conda in {self.prefix}, having no access to {obstacle.split(' ', 2)[2]}",
            obstacle,
            "Set `conda_prefix` to a place that all can read, such as /opt/miniconda3, and list the packages in "
            "`conda_envs`; `conda env export` writes a `file` for that. Or list no `users`, so that jobs run as root.",
            id="conda-unreadable",
        )

    def apply(self, node: Remote, seen: str) -> None:
        self.compare(seen)
