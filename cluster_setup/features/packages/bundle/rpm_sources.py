"""dnf's and yum's sources: their .repo files, mirror lists and repomd.xml.

dnf's own libraries for this are built against the system's, and come with the distribution. libsolv can read
repomd.xml, but that would be no shorter than ElementTree.
"""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from configparser import Error, RawConfigParser
from contextlib import suppress
from dataclasses import dataclass, field
from xml.etree import ElementTree

from cluster_setup.core.bundle.web import Downloader, DownloadError
from cluster_setup.core.distros.dnf import DEVEL_REPOSITORIES
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.features.packages.bundle.family import IndexedFile, SourceError
from cluster_setup.features.packages.bundle.state import PackageState

_REPOMD = "repodata/repomd.xml"
_YES = ("1", "yes", "true", "on")
_MIRRORS_TRIED = 5


@dataclass(frozen=True)
class Source:
    """One section of a .repo file."""

    name: str = field(compare=False)
    urls: tuple[str, ...]
    mirror_list: str
    signed: bool
    keys: tuple[bytes | str, ...] = field(repr=False)
    """Each is a key, or its URL."""
    priority: int = 99

    def __str__(self) -> str:
        return self.name


def of_node(state: PackageState, variables: Mapping[str, str]) -> Iterator[Source]:
    """Yield the node's enabled sources, and those for development packages, which provisioning enables."""
    keys = {f"file://{path}": b64decode(text) for path, text in state.sections("key").items()}
    parser = RawConfigParser(strict=False, allow_no_value=True, default_section="main")
    for text in state.sections("file").values():
        with suppress(Error):  # dnf too goes on without a file that it cannot read.
            parser.read_string(text)
    for name in parser.sections():
        options = {option: _substitute(value or "", variables) for option, value in parser.items(name)}
        if options.get("enabled", "1").lower() in _YES or re.fullmatch(DEVEL_REPOSITORIES, name):
            priority = options.get("priority", "")
            yield Source(
                name,
                tuple(_words(options.get("baseurl", ""))),
                options.get("metalink") or options.get("mirrorlist", ""),
                options.get("gpgcheck", "").lower() in _YES,
                tuple(
                    keys.get(url, b"") if url.startswith("file:") else url for url in _words(options.get("gpgkey", ""))
                ),
                int(priority) if priority.isdecimal() else 99,
            )


def of_inventory(repository: Repository, variables: Mapping[str, str]) -> Source:
    """Return the source for an entry of the setting `repositories`."""
    url = _substitute(f"{repository.url}", variables)
    keys = (repository.key.read_bytes(),) if repository.key else ()
    return Source(url, (url,), "", bool(keys), keys)


def _substitute(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda found: variables.get(found[1] or found[2], found[0]), text)


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def mirrors(source: Source, web: Downloader) -> list[str]:
    """Return the first few of the source's base URLs, each with a closing slash."""
    urls = list(source.urls)
    if source.mirror_list and not urls:
        text = web.fetch(source.mirror_list).read_text(errors="replace")
        urls = re.findall(rf">(https?://[^<\s]+){_REPOMD}<", text) or re.findall(r"(?m)^(?:https?|file)://\S+", text)
        urls.sort(key=lambda url: not url.startswith("https:"))
    if not urls:
        raise SourceError("the source has no `baseurl`, and no mirror is listed for it")
    return [url.rstrip("/") + "/" for url in urls[:_MIRRORS_TRIED]]


def metadata(root: str, web: Downloader) -> dict[str, IndexedFile]:
    """Return the indexes that a mirror's repomd.xml lists, by type."""
    try:
        repomd = ElementTree.parse(web.fetch(root + _REPOMD))
    except ElementTree.ParseError as error:
        reason = f"the answer is not valid XML ({error}); the URL may lead to a login or error page"
        raise DownloadError(root + _REPOMD, reason) from None
    found = {}
    for data in repomd.iterfind("{*}data"):
        location, checksum = data.find("{*}location"), data.find("{*}checksum")
        if location is not None and checksum is not None:
            kind = checksum.get("type", "")
            algorithm = "sha1" if kind == "sha" else kind
            url = root + location.get("href", "")
            found[data.get("type", "")] = IndexedFile(url, algorithm, checksum.text or "")
    if "primary" not in found:
        raise SourceError(f"{root}{_REPOMD} lists no packages")
    return found
