"""A user's own SSH key, and the owners and modes that it needs. The key is made as the user, and never replaced."""

from dataclasses import dataclass

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.file import ENTER
from cluster_setup.core.resources.resource import Difference, Ensure, Resource, fields, job_user
from cluster_setup.core.shell import Shell, lines, sh, sh_file

USUAL_KEY = "id_ed25519"
SPARE_KEY = "id_ed25519_cluster"
"""Made when the usual key exists but cannot be used unattended, because it has a passphrase."""
_KEYS = (USUAL_KEY, SPARE_KEY)


def public_key_script(user: str) -> Shell:
    """Return shell text that prints the first usable key's name and public half, or fails. Run it as the user."""
    return sh(
        """( cd ~{user}/.ssh || exit
        for name in {names}; do
            [ -f "$name" ] && key=$(ssh-keygen -y -P '' -f "$name") && echo "$name $key" && exit
        done; false ) 2>/dev/null""",
        user=user,
        names=_KEYS,
    )


def ssh_key(user: str, home: str) -> Resource:
    """Return the resource that gives the user a key without a passphrase."""
    usable = public_key_script(user)
    make = sh_file(__name__, "make_key.sh", home=home, names=_KEYS, usable=usable)
    return Ensure(f"make an SSH key for {user}", test=usable, fix=make, user=user, for_user=job_user(user))


@dataclass(frozen=True)
class SshPermissions(Resource):
    """The owners and modes that sshd and ssh insist on before they use a key.

    They are examined and corrected as the user. Root only hands over a home that belongs to root, and that no user can
    have swapped for another directory.
    """

    user: str
    home: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "for_user", job_user(self.user))

    def probe(self) -> Script:
        return Script(sh_file(__name__, "examine_ssh_files.sh", home=self.home, keys=_KEYS), user=self.user)

    def compare(self, seen: str) -> Difference | None:
        found, user = fields(seen), self.user
        if link := found.get("link"):
            cause = f"{link} is a user's link, and leads to no directory of {user}'s"
            fix = f"Find out who made the link. Put {user}'s own directory in its place, then provision again."
            raise NodeError(cause, fix=fix, id="home-not-own")
        if (foreign := found.get("foreign")) and user != "root":
            fix = f"If the content is {user}'s, give it to {user} with chown. If not, move it aside. Provision again."
            raise NodeError(f"{foreign} does not belong to {user}", fix=fix, id="home-not-own")
        if unfit := found.get("unfit"):
            fix = f"Move {unfit} aside, then provision again."
            raise NodeError(f"{unfit} is not a regular file, so ssh cannot use it as a key", fix=fix, id="file-unfit")
        return Difference(f"correct the owner and mode of {user}'s home and SSH files") if found else None

    def apply(self, node: Remote, seen: str) -> None:
        if self.user == "root":
            node.check(lines(ENTER, self._reclaim()))
        elif "home" in fields(seen):
            fix = f"If {self.home} is meant for {self.user}, give it to {self.user} with chown. Then provision again."
            node.check(lines(ENTER, self._hand_over()), fix=fix)
        node.check(sh_file(__name__, "mend_ssh_files.sh", home=self.home, keys=_KEYS), user=self.user)

    def _hand_over(self) -> Shell:
        return sh(
            """enter {home} guarded
            is_private || refuse {home} 'can be written by others than root, so root does not give it away'
            chown {user} .""",
            home=self.home,
            user=self.user,
        )

    def _reclaim(self) -> Shell:
        """Take root's own files back from the top down, so that nobody can change what is looked at next."""
        return sh(
            """enter {home}; chown root .; chmod go-w .
            [ -e .ssh ] || exit 0
            enter .ssh; chown root .; chmod go-w .
            for file in authorized_keys {keys}; do [ ! -e "$file" ] || chown -h root "$file"; done""",
            home=self.home,
            keys=_KEYS,
        )
