"""Logins to a node's MariaDB, and the files that hold their passwords.

A password is made on the node and never leaves it. There it passes only through pipes, so no process list has it.
"""

from dataclasses import dataclass, field

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.file import HEADER, write_script
from cluster_setup.core.resources.resource import Difference, Resource, fields
from cluster_setup.core.shell import Shell, sh, words

UNIT = "mariadb"
HOST, PORT = "127.0.0.1", 3306
PASSWORD = "@password@"
"""The placeholder for the password in a template."""

# The fixed prefix is for servers that demand all four kinds of character.
_ADD_PASSWORD = sh(r"""{ printf password=Cs0-; od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; echo; } >>"$new" """)
# The client would repeat the statement that failed, with the password in it.
_ONLY_ERRORS = words("sed", "-n", "/^ERROR/ { s/ near '.*//; p; }")


@dataclass(frozen=True)
class DatabaseLogin(Resource):
    """A MariaDB login with exactly these privileges on one database. No other login is touched."""

    name: str
    database: str
    privileges: str
    client: str
    over_tcp: bool = False
    volatile = True

    @property
    def options_file(self) -> str:
        """The file that holds the password, for the client's --defaults-file."""
        return f"/etc/cluster-setup/database/{self.name}.cnf"

    def query(self, sql: str) -> Shell:
        """Return a command that runs the SQL as this login."""
        route = (f"--host={HOST}", f"--port={PORT}") if self.over_tcp else ("--protocol=socket",)
        return words(self.client, f"--defaults-file={self.options_file}", route, "--connect-timeout=5", "-NBe", sql)

    def filled(self, template: str) -> Shell:
        """Return a command that prints the template with the password in it, or nothing if there is no password."""
        find = f'while ((getline line <"{self.options_file}") > 0) if (sub(/^password=/, "", line)) password = line'
        program = f'BEGIN {{ {find}; if (password == "") exit 1 }} {{ gsub(/{PASSWORD}/, password); print }}'
        return sh("printf %s {template} | awk {program}", template=template, program=program)

    def probe(self) -> Script:
        text = sh(
            r"""[ ! -e {options} ] || stat -c 'mode=%a %U' {options}
            systemctl is-active --quiet {unit} || exit 0
            grants=$({show} 2>/dev/null | sed -n {privileges} | sort | paste -sd ' ') || grants=
            echo "grants=$grants"
            said=$({client} --connect-timeout=5 -e '' 2>&1) || echo "refused=${said//[[:space:]]/ }" """,
            options=self.options_file,
            unit=UNIT,
            show=self.query("SHOW GRANTS"),
            # The rest of a grant's line has the password's hash.
            privileges=rf"s/^GRANT \(.*\) TO .{self.name}.@.*/\1;/p",
            client=self.client,
        )
        return Script(text)

    def compare(self, seen: str) -> Difference | None:
        state = fields(seen)
        # A stopped server cannot be asked for the grants. Its Service resource reports that it is stopped.
        if state.get("mode") == "600 root" and state.get("grants", self._grants) == self._grants:
            return None
        if "refused" in state:
            raise NodeError(
                f"MariaDB does not let root in, so the login {self.name} cannot be created",
                state["refused"],
                "Put an administrator's `user` and `password` under [client] in /root/.my.cnf, with mode 600.",
                id="database-refused",
            )
        return Difference(f"give the database login {self.name} {self.privileges} on {self.database}")

    @property
    def _grants(self) -> str:
        return " ".join(sorted([f"{self.privileges} ON `{self.database}`.*;", "USAGE ON *.*;"]))

    def apply(self, node: Remote, seen: str) -> None:
        create = write_script(self.options_file, f"{HEADER}\n[client]\nuser={self.name}\n", _ADD_PASSWORD)
        # Whether loopback counts as localhost depends on the server's skip_name_resolve.
        sql = "".join(
            f"""GRANT USAGE ON *.* TO {login} IDENTIFIED BY '{PASSWORD}';
            REVOKE ALL PRIVILEGES, GRANT OPTION FROM {login};
            GRANT {self.privileges} ON `{self.database}`.* TO {login};\n"""
            for login in (f"'{self.name}'@'{host}'" for host in ("localhost", *([HOST] if self.over_tcp else [])))
        )
        text = sh(
            """if ! grep -qs '^password=.' {options}; then {create}; fi
            chown root: {options}; chmod 600 {options}
            said=$({statements} | {client} 2>&1) || { echo "$said" | {only_errors} >&2; exit 1; }""",
            options=self.options_file,
            create=create,
            statements=self.filled(sql),
            client=self.client,
            only_errors=_ONLY_ERRORS,
        )
        node.check(text)
        where = f"on {HOST}, port {PORT}" if self.over_tcp else "on its usual socket"
        node.check(self.query("SELECT 1"), fix=f"Have MariaDB listen {where}, then provision again.")

    def writes(self) -> str:
        return self.options_file


@dataclass(frozen=True)
class FileWithPassword(Resource):
    """A file that holds a login's password, and so is filled in and compared on the node.

    No diff is shown, since the old file may hold any secret.
    """

    path: str
    template: str = field(repr=False)
    login: DatabaseLogin
    owner: str = "root"

    def probe(self) -> Script:
        text = sh(
            """[ -e {path} ] || exit 0
            stat -Lc 'mode=%a %U' {path}; {content} | cmp -s - {path} || echo differs=yes""",
            path=self.path,
            content=self.login.filled(self.template),
        )
        return Script(text)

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
        fill = sh(
            '{content} >"$new"; chown {owner}: "$new"', content=self.login.filled(self.template), owner=self.owner
        )
        node.check(write_script(self.path, "", fill))

    def writes(self) -> str:
        return self.path
