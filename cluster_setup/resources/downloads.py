"""How nodes reach the outside, and how a big file gets to all of them."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from shlex import quote

from cluster_setup.archive import Archive, file_checksum
from cluster_setup.engine import NodeError, Remote
from cluster_setup.inventory.steps import without_logins
from cluster_setup.resources.file import digest
from cluster_setup.resources.resource import Bundled
from cluster_setup.text import excerpt

CACHE = "/var/cache/cluster-setup"
IN_BUNDLE = "bundle:"
# The fastest first. Before 8.1, OpenSSH cannot be told just to prefer one.
_CIPHERS = "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr,aes256-ctr"
_SSH = f"ssh -o BatchMode=yes -o ConnectTimeout=20 -o Ciphers={_CIPHERS}"
RSYNC = f"rsync -aH --numeric-ids --timeout=120 -e '{_SSH}'"
CURL = "curl --config - --globoff -fsSL --retry 3 --connect-timeout 20 --speed-limit 1 --speed-time 60"
NETWORK_FIX = "Give the node a route to it, or set `proxy` (which may be `controller`), `ca_bundle` or a mirror."
RELAY_FIX = "Nodes pass files on as root, over SSH. See that the stages hosts and ssh have run, then provision again."

_checksum_once = cache(file_checksum)


@dataclass(frozen=True)
class Network:
    """The inventory's proxy and certificates. They hold for our downloads alone, and leave no trace on the node."""

    proxy: str | None = field(repr=False)
    no_proxy: tuple[str, ...]
    certificates: str = field(repr=False)
    system_certificates: str
    bundle: Archive | None = None
    """With one, all that would be downloaded is taken from it."""

    @property
    def preamble(self) -> str:
        """Shell text that sets up the environment for downloading, and a directory "$scratch" that ends with it."""
        lines = ['scratch=$(mktemp -d); chmod 755 "$scratch"; trap \'rm -rf "$scratch"\' EXIT']
        if self.proxy:
            lines.append(f"export http_proxy={quote(self.proxy)} https_proxy={quote(self.proxy)}")
            lines.append(f"export no_proxy={quote(','.join(('localhost', '127.0.0.1', *self.no_proxy)))}")
        if self.certificates:
            lines.append(f"printf '%s\\n' {quote(self.certificates)} >\"$scratch/ca.pem\"")
            lines.append(f'cat {self.system_certificates} >>"$scratch/ca.pem" 2>/dev/null || true')
            names = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CONDA_SSL_VERIFY", "PIP_CERT")
            lines.append("export " + " ".join(f'{name}="$scratch/ca.pem"' for name in (*names, "GIT_SSL_CAINFO")))
        return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Download:
    """A URL, a controller file, or `bundle:MEMBER`. One node fetches it, and the nodes pass it on."""

    source: str
    checksum: str | None
    network: Network
    suffix: str

    @property
    def is_url(self) -> bool:
        return self.source.startswith(("http://", "https://"))

    @property
    def _member(self) -> str | None:
        if self.source.startswith(IN_BUNDLE):
            return self.source.removeprefix(IN_BUNDLE)
        return member_for(self.source) if self.is_url and self.network.bundle else None

    @property
    def bundled(self) -> list[Bundled]:
        return [Bundled(self._member, excerpt(self.source))] if self._member else []

    @property
    def _expected(self) -> str | None:
        if (bundle := self.network.bundle) and self._member:
            return self.checksum or (bundle.manifest.members[self._member].sha256 if self._member in bundle else None)
        return self.checksum or (None if self.is_url else _checksum_once(Path(self.source)))

    @property
    def name(self) -> str:
        """In a node's cache."""
        return f"{self._expected or digest(self.source)}{self.suffix}"

    @property
    def path(self) -> str:
        return f"{CACHE}/{self.name}"

    def deliver(self, node: Remote, address: str, origin: str | None) -> str:
        """Put the file in the node's cache, and return its path there. `origin` is a node that has it already."""
        expected, path = self._expected, self.path
        verify = f"echo {expected} {path}.part | sha256sum --check --quiet" if expected else "true"
        with node.fleet.relay(path, address, origin) as holder:
            if node.run(f"mkdir -p {CACHE}; rm -rf {path}.part*; test -f {path}").ok:
                return path
            if holder:
                node.check(f"{RSYNC} {holder}:{path} {path}.part", timeout=3600, fix=RELAY_FIX)
            elif self.network.bundle and self._member:
                with self.network.bundle.open(self._member) as file:
                    node.upload(file, f"{path}.part")
            elif self.is_url:
                self._fetch(node, f"{path}.part")
            else:
                node.upload(Path(self.source), f"{path}.part")
            if not node.run(f"{verify} && mv {path}.part {path}", timeout=600).ok:
                found = node.check(f"sha256sum <{path}.part; rm {path}.part", timeout=600).split()[0]
                raise NodeError(
                    "the file is not the one expected",
                    f"its SHA-256 is {found}, not {expected}",
                    "Check the file's source, and the checksum in the inventory.",
                    id="checksum-mismatch",
                )
        return path

    def _fetch(self, node: Remote, path: str) -> None:
        # The URL may hold a password, so curl reads it from its input.
        config = 'url = "{}"'.format(self.source.replace("\\", "\\\\").replace('"', '\\"'))
        script = f"{self.network.preamble}printf '%s\\n' {quote(config)} | {CURL} --output {path}"
        node.check(script, timeout=3600, fix=NETWORK_FIX)


def member_for(url: str) -> str:
    """Named without its login, so that the site may leave that out."""
    return f"downloads/{digest(without_logins(url))}"
