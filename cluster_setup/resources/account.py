"""Accounts and groups with fixed numbers. A conflict is refused: renumbering would orphan people's files."""

from dataclasses import dataclass
from shlex import quote

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.resources.resource import Difference, Ensure, Resource, fields


def _conflict(cause: str, fix: str) -> NodeError:
    return NodeError(cause, fix=fix, id="uid-gid-mismatch")


@dataclass(frozen=True)
class Group(Resource):
    name: str
    gid: int
    any_name: bool = False
    """Whether a group of another name may stand in, if it has the number."""

    def probe(self) -> Script:
        return Script(
            f"""getent group {quote(self.name)} | {{ IFS=: read -r _ _ gid _; echo gid=$gid
                [ "$gid" = {self.gid} ] || echo holder=$(getent group {self.gid} | cut -d: -f1); }}"""
        )

    def compare(self, seen: str) -> Difference | None:
        gid, holder = fields(seen)["gid"], fields(seen).get("holder")
        if gid == str(self.gid) or (holder and self.any_name):
            return None
        if gid:
            raise _conflict(
                f"the group {self.name} has GID {gid}, not {self.gid}",
                f"Renumber it (groupmod -g {self.gid} {self.name}) and its files, or set `gid` in the inventory.",
            )
        if holder:
            raise _conflict(
                f"GID {self.gid}, wanted for {self.name}, belongs to the group {holder}",
                f"Set a free `gid` in the inventory, or renumber {holder} with groupmod.",
            )
        return Difference(f"create the group {self.name} ({self.gid})")

    def apply(self, node: Remote, seen: str) -> None:
        node.check(f"groupadd --gid {self.gid} {quote(self.name)}")


@dataclass(frozen=True)
class Account(Resource):
    name: str
    uid: int
    gid: int
    home: str = "/nonexistent"
    shell: str = "/usr/sbin/nologin"

    def probe(self) -> Script:
        return Script(
            f"""getent passwd {quote(self.name)} | {{ IFS=: read -r _ _ uid gid _; echo ids=${{uid:+$uid:$gid}}
                [ "$uid" ] || echo holder=$(getent passwd {self.uid} | cut -d: -f1); }}"""
        )

    def compare(self, seen: str) -> Difference | None:
        ids, holder = fields(seen)["ids"], fields(seen).get("holder")
        if ids == f"{self.uid}:{self.gid}":
            return None
        if ids:
            raise _conflict(
                f"{self.name} has UID:GID {ids}, not {self.uid}:{self.gid}",
                f"Renumber the account (usermod -u {self.uid} -g {self.gid} {self.name}) and its files. "
                "For a job user, you can set `uid` and `gid` in the inventory instead.",
            )
        if holder:
            raise _conflict(
                f"UID {self.uid}, wanted for {self.name}, belongs to {holder}",
                f"Set a free `uid` in the inventory, or renumber {holder} with usermod.",
            )
        return Difference(f"create the user {self.name} ({self.uid})")

    def apply(self, node: Remote, seen: str) -> None:
        # '*' matches no password. useradd's own '!' also means "locked", for which sshd may refuse keys.
        node.check(
            f"useradd --uid {self.uid} --gid {self.gid} --no-create-home --home-dir {quote(self.home)} "
            f"--shell {quote(self.shell)} --password '*' {quote(self.name)}"
        )


def home(user: str, path: str) -> Resource:
    owner, target = quote(user), quote(path)
    return Ensure(
        f"create the home {path}",
        test=f"[ -d {target} ]",
        fix=f"""mkdir -p "$(dirname {target})"
            new=$(mktemp -d {target}.XXXXXX)
            [ ! -d /etc/skel ] || cp -RT /etc/skel "$new"
            chown -hR {owner}: "$new"; chmod 750 "$new"; mv -T "$new" {target}""",
    )


def group_member(user: str, group: str) -> Resource:
    return Ensure(
        f"add {user} to the group {group}",
        test=f"""case " $(id -Gn {quote(user)}) " in *{quote(f" {group} ")}*) ;; *) false ;; esac""",
        # A system group's number cannot collide with that of a user who is listed later.
        # gpasswd changes only /etc/group, so it also serves for an account from a directory.
        fix=f"groupadd --force --system {quote(group)}; gpasswd --add {quote(user)} {quote(group)}",
    )


def root_password_hash(hashed: str) -> Resource:
    return Ensure(
        "set root's password",
        test=f'[ "$(getent shadow root | cut -d: -f2)" = {quote(hashed)} ]',
        fix=f"printf 'root:%s\\n' {quote(hashed)} | chpasswd --encrypted",
    )


def root_password(password: str) -> Resource:
    matches = quote('chomp(my $given = <STDIN>); my $hash = (getpwnam "root")[1]; exit(crypt($given, $hash) ne $hash)')
    return Ensure(
        "set root's password",
        test=f"printf '%s\\n' {quote(password)} | perl -e {matches}",
        fix=f"printf 'root:%s\\n' {quote(password)} | chpasswd",
    )
