"""How nodes reach the outside, and how a big file gets to all of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from cluster_setup.core.bundle.archive import Archive, file_checksum
from cluster_setup.core.remote import NodeError, Remote
from cluster_setup.core.resources.file import digest
from cluster_setup.core.resources.resource import BundleMember
from cluster_setup.core.shell import Shell, lines, sh, words
from cluster_setup.core.text import excerpt
from cluster_setup.core.urls import is_web_url, without_logins

CACHE = "/var/cache/cluster-setup"
IN_BUNDLE = "bundle:"
# The fastest first. The list is complete because OpenSSH before 8.1 cannot be told just to prefer one.
_CIPHERS = "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr,aes256-ctr"
_SSH = sh("ssh -o BatchMode=yes -o ConnectTimeout=20 -o Ciphers={ciphers}", ciphers=_CIPHERS)
# Whatever the other node's login prints would corrupt rsync's protocol, so all that comes before a mark is dropped.
_MARK = "cluster-setup-rsync"
_PAST_MARK = sh("while read -r line; do case $line in *{mark}) exec cat ;; esac; done", mark=_MARK)
RSYNC = sh(
    "rsync -aH --numeric-ids --timeout=120 --blocking-io -e {shell} --rsync-path={remote}",
    shell=words("sh", "-c", sh('{ssh} "$@" | {filter}', ssh=_SSH, filter=_PAST_MARK).quoted, "ssh").quoted,
    remote=sh("echo {mark}; exec rsync", mark=_MARK).quoted,
)
CURL = sh("curl --config - --globoff -fsSL --retry 3 --connect-timeout 20 --speed-limit 1 --speed-time 60")
NETWORK_FIX = "Give the node a route to it, or set `proxy` (which may be `controller`), `ca_bundle` or a mirror."
RELAY_FIX = "Nodes pass files on as root, over SSH. See that the stages hosts and ssh have run, then provision again."
_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "CONDA_SSL_VERIFY",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
)

_cached_checksum = cache(file_checksum)


@dataclass(frozen=True)
class Network:
    """The inventory's proxy and certificates. They hold for our downloads, and not for the whole node."""

    proxy: str | None = field(repr=False)
    no_proxy: tuple[str, ...]
    certificates: str = field(repr=False)
    system_certificates: str
    bundle: Archive | None = None
    """If there is a bundle, everything that would be downloaded is taken from it."""

    @property
    def preamble(self) -> Shell:
        """Shell text that sets up the environment for downloading, and a temporary directory "$scratch"."""
        return lines(
            sh("scratch=$(mktemp -d --tmpdir .cluster-setup.XXXXXX)"),
            sh("""trap 'remove_tree "$scratch"' EXIT; chmod 755 "$scratch\""""),
            *self._exports(),
        )

    def _exports(self) -> Iterator[Shell]:
        if self.proxy:
            direct = ",".join(("localhost", "127.0.0.1", *self.no_proxy))
            yield sh("export http_proxy={proxy} https_proxy={proxy} no_proxy={direct}", proxy=self.proxy, direct=direct)
        if self.certificates:
            yield sh(
                """printf '%s\\n' {ours} >"$scratch/ca.pem"; [ ! -f {system} ] || cat {system} >>"$scratch/ca.pem\"""",
                ours=self.certificates,
                system=self.system_certificates,
            )
            yield from (sh('export {name}="$scratch/ca.pem"', name=name) for name in _CERTIFICATE_VARIABLES)


@dataclass(frozen=True)
class Download:
    """A URL, a controller file, or `bundle:MEMBER`. One node fetches it, and the nodes pass it on."""

    source: str
    checksum: str | None
    network: Network
    suffix: str

    @property
    def is_url(self) -> bool:
        return is_web_url(self.source)

    @property
    def _member(self) -> str | None:
        """The name of the bundle's member that holds the file, if it comes from a bundle."""
        if self.source.startswith(IN_BUNDLE):
            return self.source.removeprefix(IN_BUNDLE)
        return member_for(self.source) if self.is_url and self.network.bundle else None

    @property
    def bundled(self) -> list[BundleMember]:
        return [BundleMember(self._member, excerpt(self.source))] if self._member else []

    @property
    def _expected_checksum(self) -> str | None:
        if (bundle := self.network.bundle) and self._member:
            return self.checksum or (bundle.manifest.members[self._member].sha256 if self._member in bundle else None)
        return self.checksum or (None if self.is_url else _cached_checksum(Path(self.source)))

    @property
    def name(self) -> str:
        """The file's name in a node's cache."""
        return f"{self._expected_checksum or digest(self.source)}{self.suffix}"

    @property
    def path(self) -> str:
        return f"{CACHE}/{self.name}"

    def deliver(self, node: Remote, address: str, origin: str | None) -> str:
        """Put the file in the node's cache, and return its path there. `origin` is a node that has it already."""
        receive = partial(self._receive, node)
        node.fleet.relay(self.path, origin).receive(address, receive, fetch=receive)
        return self.path

    def _receive(self, node: Remote, holder: str | None = None) -> None:
        """Get the file from the node at the address `holder`, or else from its source, and verify it."""
        expected, path, part = self._expected_checksum, self.path, f"{self.path}.part"
        if node.run(sh("test -f {path}", path=path)).ok:
            return
        node.check(sh("mkdir -p {cache}; remove_tree {path}.part*", cache=CACHE, path=path))
        if holder:
            node.check(copy_command(holder, path, part), timeout=3600, fix=RELAY_FIX)
        elif self.network.bundle and self._member:
            with self.network.bundle.open(self._member) as file:
                node.upload(file, part)
        elif self.is_url:
            self._fetch(node, part)
        else:
            node.upload(Path(self.source), part)
        if expected and (found := node.check(sh("sha256sum <{part}", part=part), 600)[:64]) != expected:
            node.run(sh("rm {part}", part=part))
            raise NodeError(
                "the file does not have the expected checksum",
                f"the file's SHA-256 is {found}, not {expected}",
                "Check the file's source, and the checksum in the inventory.",
                id="checksum-mismatch",
            )
        node.check(sh("sync {part}; mv -T {part} {path}", part=part, path=path), timeout=600)

    def _fetch(self, node: Remote, path: str) -> None:
        fetch = sh("printf '%s\\n' {url} | {curl} --output {path}", url=curl_config(self.source), curl=CURL, path=path)
        node.check(lines(self.network.preamble, fetch), timeout=3600, fix=NETWORK_FIX)


def curl_config(url: str) -> str:
    """Return the standard input that makes `CURL` fetch `url`. As an argument, a password in it would be visible."""
    return 'url = "{}"'.format(url.replace("\\", "\\\\").replace('"', '\\"'))


def copy_command(holder: str, source: str, target: str) -> Shell:
    """Return a command that copies a file from the node at the address `holder`."""
    return sh("{rsync} {holder}:{source} {target}", rsync=RSYNC, holder=holder, source=source, target=target)


def member_for(url: str) -> str:
    """Return the name of a URL's member in a bundle. It ignores any login, so the site's inventory may omit that."""
    return f"downloads/{digest(without_logins(url))}"
