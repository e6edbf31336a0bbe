"""apt's sources, and the chain of trust from a node's keys to their indexes.

The libraries for this do not fit. python-apt and python-debian are under the GPL. debian-inspector (31.1) would replace
only `stanzas`, and misreads CRLF line ends, a separating line of spaces, and comments; it is also five times slower.
"""

import re
import subprocess
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import urlsplit
from urllib.request import url2pathname

from cluster_setup.core.bundle.web import Downloader, DownloadError
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.text import excerpt
from cluster_setup.features.packages.bundle.family import COMPRESSION_SUFFIXES, SourceError, decompress
from cluster_setup.features.packages.bundle.state import PackageState

Stanza = dict[str, str]
_ARMORED_KEY = re.compile(rb"-BEGIN PGP PUBLIC KEY BLOCK-+(.*?)-+END", re.DOTALL)


@dataclass(frozen=True)
class Source:
    """One suite of an apt repository."""

    root: str
    """The URL that the packages' file names are relative to."""
    base: str
    """The directory of its Release file. Both URLs end with a slash."""
    indexes: tuple[str, ...]
    """The paths of its Packages files, relative to `base`."""
    keyring: bytes | None = field(repr=False)
    """The keys that may sign it, or None if it is trusted without a signature."""

    def __str__(self) -> str:
        return self.base


def stanzas(text: str) -> Iterator[Stanza]:
    """Yield the stanzas of a deb822 text, with their field names in lower case."""
    for paragraph in re.split(r"\n[ \t]*\n", text.replace("\r", "")):
        if found := re.findall(r"(?m)^([\w-]+):[ \t]*(.*(?:\n[ \t].*)*)", paragraph):
            yield {name.lower(): value.rstrip() for name, value in found}


def of_node(state: PackageState) -> Iterator[Source]:
    """Yield the sources that the node's apt uses."""
    files = state.sections("file")
    keys = {path: _dearmor(b64decode(text)) for path, text in state.sections("key").items()}
    global_keys = b"".join(key for path, key in keys.items() if path.startswith("/etc/apt/trusted.gpg"))
    indexes: dict[tuple[str, str, str], list[str]] = {}
    for line in state.section("targets").splitlines():
        entry, root, base, index = line.split("|")
        if re.search(rf"binary-{state.section('architecture')}/|binary-all/|^Packages$", index):
            indexes.setdefault((entry, root, base), []).append(index)
    for (entry, root, base), names in indexes.items():
        options = _options(files, entry)
        signers = options.get("signed-by", "")
        own_keys = _dearmor(signers.encode()) if "-BEGIN" in signers else b""
        own_keys += b"".join(keys.get(path, b"") for path in re.split(r"[,\s]+", signers))
        keyring = None if options.get("trusted") == "yes" else own_keys if own_keys or "/" in signers else global_keys
        mirror = _first_mirror(files, root)
        yield Source(mirror, mirror + base.removeprefix(root).removeprefix("./"), tuple(names), keyring)


def of_inventory(repository: Repository, architecture: str) -> Source:
    """Return the source for an entry of the setting `repositories`."""
    root, suite = f"{repository.url}".rstrip("/") + "/", repository.suite
    keyring = _dearmor(repository.key.read_bytes()) if repository.key else None
    if not repository.components:
        return Source(root, root + suite.removeprefix("./").lstrip("/"), ("Packages",), keyring)
    indexes = (f"{part}/binary-{each}/Packages" for part in repository.components for each in (architecture, "all"))
    return Source(root, f"{root}dists/{suite}/", tuple(indexes), keyring)


def _options(files: dict[str, str], entry: str) -> Stanza:
    """Return the options of the entry `PATH:NUMBER`. The number is a line's, or in a .sources file a stanza's."""
    path, _, number = entry.rpartition(":")
    if path.endswith(".sources"):
        return list(stanzas(re.sub(r"(?m)^#\n", "", files[path])))[int(number) - 1]
    bracket = re.match(r"\s*deb\s+\[(.*?)\]", files[path].split("\n")[int(number) - 1])
    return dict(re.findall(r"(\S+?)=(\S+)", bracket[1])) if bracket else {}


def _first_mirror(files: dict[str, str], root: str) -> str:
    """Return `root`, or its first mirror if it names a file that lists mirrors, as in Debian's cloud images."""
    listed = files.get("/" + root.removeprefix("mirror+file:").strip("/"), "")
    mirror = re.search(r"(?m)^\w+:\S+", listed)
    return mirror[0].rstrip("/") + "/" if mirror else root


def _dearmor(key: bytes) -> bytes:
    """Return the key in binary form, since gpgv reads no other."""
    # Only the base64 lines: not the armor's headers and checksum, or deb822's dots.
    blocks = [re.findall(rb"(?m)^\s*([A-Za-z0-9+/]+=*)\s*$", block) for block in _ARMORED_KEY.findall(key)]
    try:
        return b"".join(b64decode(b"".join(lines)) for lines in blocks) if blocks else key
    except ValueError:
        return b""  # The signature's check then says that the key is missing.


def read(source: Source, web: Downloader, scratch: Path) -> tuple[Stanza, list[Stanza]]:
    """Download and verify the source's indexes. Return the fields of its Release file, and its packages."""
    release = _read_release(source, web, scratch)
    listed = {name: checksum for checksum, name in re.findall(r"(\w{64}) +\d+ +(\S+)", release.get("sha256", ""))}
    # Without an index for `all`, those packages are in each architecture's index.
    has_all = "all" in release.get("architectures", "all").split() and "no-support-for-architecture-all" not in release
    packages: list[Stanza] = []
    found = False
    for index in (each for each in source.indexes if has_all or "binary-all/" not in each):
        for name in (index + suffix for suffix in COMPRESSION_SUFFIXES):
            if name not in listed and (listed or source.keyring is not None):
                continue
            if path := _fetch_index(web, source.base + name, listed.get(name), release.get("acquire-by-hash") == "yes"):
                with TemporaryFile(dir=scratch) as file:
                    decompress(source.base + name, path, file)
                    packages += stanzas(file.read().decode(errors="replace"))
                found = True
                break
    if not found:
        raise SourceError(f"the source has no index {source.indexes[0]}")
    return release, packages


def _fetch_index(web: Downloader, url: str, sha256: str | None, by_hash: bool) -> Path | None:
    """Download an index, if it exists. Its by-hash URL is tried first: that works even while the mirror is updated."""
    hash_url = f"{url.rpartition('/')[0]}/by-hash/SHA256/{sha256}"
    hashed = _fetch_if_present(web, hash_url, sha256) if by_hash and sha256 else None
    return hashed or _fetch_if_present(web, url, sha256)


def _read_release(source: Source, web: Downloader, scratch: Path) -> Stanza:
    """Return the fields of the source's Release file, after checking its signature unless the source is trusted."""
    inline = _fetch_if_present(web, f"{source.base}InRelease")
    path = inline or _fetch_if_present(web, f"{source.base}Release")
    if source.keyring is not None:
        if not path:
            raise SourceError("the source has no Release file")
        (scratch / "keyring.gpg").write_bytes(source.keyring)
        if inline:
            path = scratch / "Release"  # Only what the signature covers.
            path.unlink(missing_ok=True)
            _verify(scratch, "--output", path, inline)
        else:
            _verify(scratch, web.fetch(f"{source.base}Release.gpg"), path)
    parts = stanzas(path.read_text(errors="replace")) if path else ()
    return {name: value for part in parts for name, value in part.items()}


def _verify(scratch: Path, *arguments: str | Path) -> None:
    """Run gpgv, and raise SourceError unless it finds a good signature.

    One is enough, as for apt. So the exit status is ignored: gpgv fails if the key of any other signature is unknown.
    """
    gpgv: list[str | Path] = ["gpgv", "--homedir", scratch, "--keyring", "keyring.gpg", "--status-fd", "1"]
    try:
        done = subprocess.run([*gpgv, *arguments], capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise ClusterSetupError("gpgv is needed to verify apt's sources. Install it or GnuPG here.") from None
    statuses = re.findall(r"(?m)^\[GNUPG:\] (\w+)", done.stdout)
    if "GOODSIG" not in statuses or "BADSIG" in statuses or statuses.count("PLAINTEXT") > 1:
        raise SourceError(f"none of the keys for the source has signed its Release file\n{excerpt(done.stderr, 4)}")


def _fetch_if_present(web: Downloader, url: str, sha256: str | None = None) -> Path | None:
    if url.startswith("file:") and not Path(url2pathname(urlsplit(url).path)).exists():
        return None
    try:
        return web.fetch(url, sha256)
    except DownloadError as error:
        if error.absent:
            return None
        raise
