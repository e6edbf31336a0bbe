"""The metadata of a bundle's rpm repositories, made of entries that are copied from their sources' metadata.

The libraries that write such metadata do not fit. createrepo_c is under the GPL. rpmrepo-metadata (0.9) compresses only
with zstd, which CentOS 7's yum cannot read, and libsolv writes only its own format.
"""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from cluster_setup.core.distros.dnf import BUNDLE_REPOSITORY_ID

_COMMON, _RPM = "http://linux.duke.edu/metadata/common", "http://linux.duke.edu/metadata/rpm"
# dnf knows the elements by these very prefixes.
ElementTree.register_namespace("", _COMMON)
ElementTree.register_namespace("rpm", _RPM)


def entries(primary: Path, wanted: Mapping[str, tuple[str, list[str]]]) -> Iterator[Element]:
    """Yield the wanted packages' entries in a primary.xml, changed to point to their files in the bundle.

    `wanted` maps a package's checksum to its new file name, and to those of its paths that other packages require.
    """
    for _, package in ElementTree.iterparse(primary):
        if package.tag != f"{{{_COMMON}}}package":
            continue
        if not (found := wanted.get(package.findtext("{*}checksum", ""))):
            package.clear()
            continue
        file, paths = found
        for location in package.iterfind("{*}location"):
            location.attrib = {"href": f"../{file}"}
        for provides in package.iterfind("{*}format/{*}provides"):
            for path in paths:  # With these among the provides, no filelists.xml is needed.
                SubElement(provides, f"{{{_RPM}}}entry", name=path)
        yield package


def index(signed: Sequence[Element], unsigned: Sequence[Element], keys: Sequence[bytes]) -> dict[str, bytes]:
    """Return the files of two repositories, by path, so that dnf checks a signature only if the source asked for it."""
    files = {f"keys/{number}": key for number, key in enumerate(keys)}
    key_urls = " ".join(f"file://@STOCK@/{path}" for path in files)
    lines = []
    for name, packages, trust in (("signed", signed, f"1\ngpgkey={key_urls}"), ("unsigned", unsigned, "0")):
        if name == "signed" and not packages:
            continue  # dnf would insist on a key.
        files |= {f"{name}/repodata/{path}": content for path, content in _repodata(packages).items()}
        section = f"[{BUNDLE_REPOSITORY_ID}-{name}]"
        lines += [section, f"name={name}", f"baseurl=file://@STOCK@/{name}", f"gpgcheck={trust}"]
        # Modular packages come without their modules' metadata.
        lines += ["repo_gpgcheck=0", "module_hotfixes=1", "skip_if_unavailable=0"]
    return files | {"repo": "\n".join([*lines, ""]).encode()}


def _repodata(packages: Sequence[Element]) -> dict[str, bytes]:
    root = Element(f"{{{_COMMON}}}metadata", packages=str(len(packages)))
    root.extend(packages)
    primary = gzip.compress(ElementTree.tostring(root, "utf-8", xml_declaration=True), mtime=0)
    repomd = f"""<?xml version="1.0" encoding="UTF-8"?>
<repomd xmlns="http://linux.duke.edu/metadata/repo"><data type="primary">
<checksum type="sha256">{sha256(primary).hexdigest()}</checksum>
<location href="repodata/primary.xml.gz"/><timestamp>1</timestamp><size>{len(primary)}</size>
</data></repomd>
"""
    return {"primary.xml.gz": primary, "repomd.xml": repomd.encode()}
