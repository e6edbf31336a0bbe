"""apt's sources, and the chain of trust from a node's keys to their indexes."""

import re
import subprocess
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import urlsplit
from urllib.request import url2pathname

from cluster_setup.core.bundle.web import DownloadError, Web
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.text import excerpt
from cluster_setup.features.packages.bundle.family import ENDINGS, SourceError, expand
from cluster_setup.features.packages.bundle.state import State

Stanza = dict[str, str]
_ARMOUR = re.compile(rb"-BEGIN PGP PUBLIC KEY BLOCK-+(.*?)-+END", re.DOTALL)


@dataclass(frozen=True)
class Source:
    root: str
    """What the packages' file names are relative to."""
    base: str
    """The directory of its Release file. Both end with a slash."""
    indexes: tuple[str, ...]
    keyring: bytes | None = field(repr=False)
    """None if it is trusted without a signature."""

    def __str__(self) -> str:
        return self.base


def stanzas(text: str) -> Iterator[Stanza]:
    """Field names are in lower case."""
    for paragraph in re.split(r"\n[ \t]*\n", text.replace("\r", "")):
        if found := re.findall(r"(?m)^([\w-]+):[ \t]*(.*(?:\n[ \t].*)*)", paragraph):
            yield {name.lower(): value.rstrip() for name, value in found}


def of_node(state: State) -> Iterator[Source]:
    files, keys = state.named("file"), {path: _binary(b64decode(text)) for path, text in state.named("key").items()}
    general = b"".join(key for path, key in keys.items() if path.startswith("/etc/apt/trusted.gpg"))
    indexes: dict[tuple[str, str, str], list[str]] = {}
    for line in state.section("targets").splitlines():
        entry, root, base, index = line.split("|")
        if re.search(rf"binary-{state.section('architecture')}/|binary-all/|^Packages$", index):
            indexes.setdefault((entry, root, base), []).append(index)
    for (entry, root, base), names in indexes.items():
        options = _options(files, entry)
        signers = options.get("signed-by", "")
        own = _binary(signers.encode()) if "-BEGIN" in signers else b""
        own += b"".join(keys.get(path, b"") for path in re.split(r"[,\s]+", signers))
        keyring = None if options.get("trusted") == "yes" else own if own or "/" in signers else general
        mirror = _first_mirror(files, root)
        yield Source(mirror, mirror + base.removeprefix(root).removeprefix("./"), tuple(names), keyring)


def of_inventory(repository: Repository, architecture: str) -> Source:
    root, suite = f"{repository.url}".rstrip("/") + "/", repository.suite
    keyring = _binary(repository.key.read_bytes()) if repository.key else None
    if not repository.components:
        return Source(root, root + suite.removeprefix("./").lstrip("/"), ("Packages",), keyring)
    indexes = (f"{part}/binary-{each}/Packages" for part in repository.components for each in (architecture, "all"))
    return Source(root, f"{root}dists/{suite}/", tuple(indexes), keyring)


def _options(files: dict[str, str], entry: str) -> Stanza:
    """An entry is a file and a number: of a line, or in the newer format of a stanza."""
    path, _, number = entry.rpartition(":")
    if path.endswith(".sources"):
        return list(stanzas(re.sub(r"(?m)^#\n", "", files[path])))[int(number) - 1]
    bracket = re.match(r"\s*deb\s+\[(.*?)\]", files[path].split("\n")[int(number) - 1])
    return dict(re.findall(r"(\S+?)=(\S+)", bracket[1])) if bracket else {}


def _first_mirror(files: dict[str, str], root: str) -> str:
    """Debian's cloud images name a file that lists the mirrors."""
    listed = files.get("/" + root.removeprefix("mirror+file:").strip("/"), "")
    mirror = re.search(r"(?m)^\w+:\S+", listed)
    return mirror[0].rstrip("/") + "/" if mirror else root


def _binary(key: bytes) -> bytes:
    """gpgv reads no keys in ASCII form. Their headers, checksum line and deb822's dots are no base64."""
    blocks = [re.findall(rb"(?m)^\s*([A-Za-z0-9+/]+=*)\s*$", block) for block in _ARMOUR.findall(key)]
    try:
        return b"".join(b64decode(b"".join(lines)) for lines in blocks) if blocks else key
    except ValueError:
        return b""  # The signature's check then says that the key is missing.


def read(source: Source, web: Web, scratch: Path) -> tuple[Stanza, list[Stanza]]:
    """Its Release file, and its packages."""
    release = _release(source, web, scratch)
    listed = {name: checksum for checksum, name in re.findall(r"(\w{64}) +\d+ +(\S+)", release.get("sha256", ""))}
    # Otherwise such packages are in each architecture's index.
    has_all = "all" in release.get("architectures", "all").split() and "no-support-for-architecture-all" not in release
    packages: list[Stanza] = []
    found = False
    for index in (each for each in source.indexes if has_all or "binary-all/" not in each):
        for name in (index + ending for ending in ENDINGS):
            if name not in listed and (listed or source.keyring is not None):
                continue
            if path := _index(web, source.base + name, listed.get(name), release.get("acquire-by-hash") == "yes"):
                with TemporaryFile(dir=scratch) as file:
                    expand(source.base + name, path, file)
                    packages += stanzas(file.read().decode(errors="replace"))
                found = True
                break
    if not found:
        raise SourceError(f"it has no {source.indexes[0]}")
    return release, packages


def _index(web: Web, url: str, sha256: str | None, by_hash: bool) -> Path | None:
    """By its checksum it is found even while the mirror is being updated."""
    hashed = _if_there(web, f"{url.rpartition('/')[0]}/by-hash/SHA256/{sha256}", sha256) if by_hash and sha256 else None
    return hashed or _if_there(web, url, sha256)


def _release(source: Source, web: Web, scratch: Path) -> Stanza:
    inline = _if_there(web, f"{source.base}InRelease")
    path = inline or _if_there(web, f"{source.base}Release")
    if source.keyring is not None:
        if not path:
            raise SourceError("it has no Release file")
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
    """Like apt, it is content with one good signature. gpgv's exit status is not, if another's key is unknown."""
    gpgv: list[str | Path] = ["gpgv", "--homedir", scratch, "--keyring", "keyring.gpg", "--status-fd", "1"]
    try:
        done = subprocess.run([*gpgv, *arguments], capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise ClusterSetupError(
            "The signatures of apt's sources are checked by gpgv. Install it, or GnuPG, here."
        ) from None
    said = re.findall(r"(?m)^\[GNUPG:\] (\w+)", done.stdout)
    if "GOODSIG" not in said or "BADSIG" in said or said.count("PLAINTEXT") > 1:
        raise SourceError(f"none of the keys for it has signed it\n{excerpt(done.stderr, 4)}")


def _if_there(web: Web, url: str, sha256: str | None = None) -> Path | None:
    if url.startswith("file:") and not Path(url2pathname(urlsplit(url).path)).exists():
        return None
    try:
        return web.fetch(url, sha256)
    except DownloadError as error:
        if error.absent:
            return None
        raise
