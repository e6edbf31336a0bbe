"""Files that only root and the monitoring's account may read."""

import secrets
from dataclasses import dataclass

from cluster_setup.core.remote import Remote, Script
from cluster_setup.core.resources.file import File, digest, read, text_of, write_script
from cluster_setup.core.resources.resource import Difference
from cluster_setup.core.shell import sh

ACCOUNT = "cluster-monitor"
LOGIN = "prometheus"
"""The name with which Prometheus logs in to Alertmanager."""


@dataclass(frozen=True)
class UnshownFile(File):
    """A file whose content is in no diff."""

    def diff(self, node: Remote) -> str:
        return ""


@dataclass(frozen=True)
class PrivateFile(UnshownFile):
    mode: int = 0o640

    def probe(self) -> Script:
        return Script(sh("[ ! -e {path} ] || { stat -Lc '%a %u %G' {path} && sha256sum <{path}; }", path=self.path))

    def compare(self, seen: str) -> Difference | None:
        if not seen:
            return Difference(f"create {self.path}")
        if seen.split()[:3] != [f"{self.mode:o}", "0", ACCOUNT]:
            return Difference(f"make {self.path} private to root and {ACCOUNT}")
        return None if self._is_current(seen) else Difference(f"update {self.path}", update=True)

    def apply(self, node: Remote, seen: str) -> None:
        private = sh('chgrp {group} "$new"; chmod {mode} "$new"', group=ACCOUNT, mode=f"{self.mode:o}")
        node.check(write_script(self.path, self._text(node), private))

    def _is_current(self, seen: str) -> bool:
        return digest(self.content or "") in seen

    def _text(self, node: Remote) -> str:
        return self.content or ""


@dataclass(frozen=True)
class Password(PrivateFile):
    """A random password, which is replaced only if its file is empty or has lost its mode, owner or group."""

    def _is_current(self, seen: str) -> bool:
        return digest("") not in seen

    def _text(self, node: Remote) -> str:
        return secrets.token_hex(16)


@dataclass(frozen=True, kw_only=True)
class Logins(PrivateFile):
    """Alertmanager's list of logins. A shell cannot check a bcrypt hash, so a comment has the password's SHA-256."""

    password_file: str

    def probe(self) -> Script:
        matches = sh(
            'if grep -qsF "$(cat {password} 2>/dev/null | sha256sum | cut -c 1-64)" {path}; then echo current; fi',
            password=self.password_file,
            path=self.path,
        )
        return Script(sh("{state}\n{matches}", state=super().probe().text, matches=matches))

    def _is_current(self, seen: str) -> bool:
        return "current" in seen.split()

    def _text(self, node: Remote) -> str:
        import bcrypt

        password = read(node, self.password_file)
        hashed = bcrypt.hashpw(password.encode(), bcrypt.gensalt(4))  # A random password needs no slow hash.
        return text_of(f"# For the password {digest(password)}", f"basic_auth_users: {{{LOGIN}: '{hashed.decode()}'}}")
