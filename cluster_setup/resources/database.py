"""Logins to a node's MariaDB, and the files that hold their passwords.

A password is made on the node and never leaves it. There it passes only through pipes, so no process list has it.
"""

from dataclasses import dataclass, field
from shlex import quote

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.resources.file import HEADER, write_script
from cluster_setup.resources.resource import Difference, Resource, fields

UNIT = "mariadb"
HOST, PORT = "127.0.0.1", 3306
PASSWORD = "@password@"
"""Stands for it in a template."""

# The start is for servers that demand all four kinds of character.
_NEW_PASSWORD = "printf password=Cs0-; od -An -N24 -tx1 /dev/urandom | tr -d ' \\n'; echo"
# The client would repeat the statement that failed.
_ONLY_ERRORS = """sed -n "/^ERROR/ { s/ near '.*//; p; }" """


@dataclass(frozen=True)
class DatabaseLogin(Resource):
    """It has these privileges on one database, and no others. No other login is touched."""

    name: str
    database: str
    privileges: str
    client: str
    over_tcp: bool = False
    volatile = True

    @property
    def options(self) -> str:
        """A file for the client's --defaults-file."""
        return f"/etc/cluster-setup/database/{self.name}.cnf"

    def query(self, sql: str) -> str:
        route = f"--host={HOST} --port={PORT}" if self.over_tcp else "--protocol=socket"
        return f"{self.client} --defaults-file={self.options} {route} --connect-timeout=5 -NBe {quote(sql)}"

    def filling(self) -> str:
        """A filter that puts the password into a template."""
        find = f'while ((getline line <"{self.options}") > 0) if (sub(/^password=/, "", line)) password = line'
        program = f"BEGIN {{ {find} }} {{ gsub(/{PASSWORD}/, password); print }}"
        return f"awk {quote(program)}"

    def probe(self) -> Script:
        # The rest of a grant's line has the password's hash.
        return Script(
            f"""set -f; [ ! -e {self.options} ] || echo mode=$(stat -c '%a %U' {self.options})
            systemctl is-active --quiet {UNIT} || exit 0
            echo grants=$({self.query("SHOW GRANTS")} 2>/dev/null |
                sed -n 's/^GRANT \\(.*\\) TO .{self.name}.@.*/\\1;/p' | sort)
            said=$({self.client} --connect-timeout=5 -e '' 2>&1) || echo refused=$said"""
        )

    def compare(self, seen: str) -> Difference | None:
        state = fields(seen)
        # A server that is stopped cannot be asked. That is its service's difference.
        if state.get("mode") == "600 root" and state.get("grants", self._grants) == self._grants:
            return None
        if "refused" in state:
            raise NodeError(
                f"MariaDB does not let root in, to make the login {self.name}",
                state["refused"],
                "Put an administrator's `user` and `password` under [client] in /root/.my.cnf, with mode 600.",
                id="database-refused",
            )
        return Difference(f"give the database login {self.name} {self.privileges} on {self.database}")

    @property
    def _grants(self) -> str:
        return " ".join(sorted([f"{self.privileges} ON `{self.database}`.*;", "USAGE ON *.*;"]))

    def apply(self, node: Remote, seen: str) -> None:
        create = write_script(
            self.options, f"{HEADER}\n[client]\nuser={self.name}\n", f'{{ {_NEW_PASSWORD}; }} >>"$new"'
        )
        # Whether loopback counts as localhost depends on the server's skip_name_resolve.
        sql = "".join(
            f"""GRANT USAGE ON *.* TO {login} IDENTIFIED BY '{PASSWORD}';
            REVOKE ALL PRIVILEGES, GRANT OPTION FROM {login};
            GRANT {self.privileges} ON `{self.database}`.* TO {login};\n"""
            for login in (f"'{self.name}'@'{host}'" for host in ("localhost", *([HOST] if self.over_tcp else [])))
        )
        node.check(
            f"""grep -qs '^password=.' {self.options} || {{ {create} }}
            chown root: {self.options}; chmod 600 {self.options}
            said=$(printf %s {quote(sql)} | {self.filling()} | {self.client} 2>&1) ||
                {{ echo "$said" | {_ONLY_ERRORS} >&2; exit 1; }}"""
        )
        where = f"on {HOST}, port {PORT}" if self.over_tcp else "on its usual socket"
        node.check(self.query("SELECT 1"), fix=f"Have MariaDB listen {where}, then provision again.")

    def writes(self) -> str:
        return self.options


@dataclass(frozen=True)
class FileWithPassword(Resource):
    """It is filled in and compared on the node. There is no diff, since the old file may hold any secret."""

    path: str
    template: str = field(repr=False)
    login: DatabaseLogin
    owner: str = "root"

    @property
    def _content(self) -> str:
        return f"printf %s {quote(self.template)} | {self.login.filling()}"

    def probe(self) -> Script:
        path = quote(self.path)
        return Script(
            f"""[ -e {path} ] || exit 0
            stat -Lc 'mode=%a %U' {path}; {self._content} | cmp -s - {path} || echo differs=yes"""
        )

    def compare(self, seen: str) -> Difference | None:
        state = fields(seen)
        if not state:
            return Difference(f"create {self.path}")
        if "differs" in state:
            return Difference(f"update {self.path}", update=True)
        if state["mode"] != f"600 {self.owner}":
            return Difference(f"give {self.path} owner {self.owner} and mode 600")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        fill = f'[ -s {self.login.options} ]; {self._content} >"$new"; chown {quote(self.owner)}: "$new"'
        node.check(write_script(self.path, "", fill))

    def writes(self) -> str:
        return self.path
