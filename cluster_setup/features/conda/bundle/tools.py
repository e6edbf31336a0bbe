"""Runs the programs that solve and clone. They use this machine's proxy and certificates, as `Downloader` does."""

import os
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp

from cluster_setup.core.bundle.web import Downloader
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.text import excerpt

_TIMEOUT = 3600


class ToolError(ClusterSetupError):
    pass


class Tools:
    def __init__(self, web: Downloader, scratch: Path) -> None:
        self.web, self.scratch = web, scratch.absolute()
        self._variables = dict(os.environ)
        if web.ca_bundle:
            system = ssl.get_default_verify_paths().cafile
            both = self.scratch / "ca.pem"
            both.write_bytes(b"\n".join(Path(each).read_bytes() for each in (web.ca_bundle, system) if each))
            self._variables |= {"SSL_CERT_FILE": str(both), "GIT_SSL_CAINFO": str(both)}

    def directory(self) -> Path:
        """Create an empty directory in the scratch space."""
        return Path(mkdtemp(dir=self.scratch))

    def run(
        self,
        failure: str,
        command: Sequence[str | Path],
        stdin: str = "",
        cwd: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> str:
        """Run a command and return its output, or raise ToolError that begins with `failure`.

        Logins belong in `stdin` or `variables`, not in the command.
        """
        try:
            done = subprocess.run(
                command,
                input=stdin.encode(),
                capture_output=True,
                cwd=cwd or self.scratch,
                env={**self._variables, **(variables or {})},
                timeout=_TIMEOUT,
            )
        except OSError as error:
            raise ToolError(f"{failure}: {command[0]} cannot be run on this machine: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise ToolError(f"{failure}: no answer in {_TIMEOUT} s") from None
        if done.returncode:
            raise ToolError(f"{failure}:\n{excerpt((done.stderr or done.stdout).decode(errors='replace'))}")
        return done.stdout.decode()
