"""Resolves and downloads the lines of a requirements file with uv, which can resolve for another platform."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib import parse

import tomli
from packaging.pylock import (
    Package,
    PackageArchive,
    PackageDirectory,
    PackageSdist,
    PackageVcs,
    PackageWheel,
    Pylock,
    PylockSelectError,
)
from uv import find_uv_bin

from cluster_setup.features.conda.bundle import sources
from cluster_setup.features.conda.bundle.python import Python
from cluster_setup.features.conda.bundle.tools import ToolError, Tools
from cluster_setup.features.conda.lock_file import pip_pin

_Artifact = PackageVcs | PackageDirectory | PackageArchive | PackageWheel | PackageSdist


@dataclass(frozen=True)
class Resolved:
    """A package that was resolved and downloaded."""

    name: str
    version: str
    path: Path
    file: str | None
    """Its name in the bundle. None for the step's own source."""
    direct: bool
    """Whether it was named by its URL, and so cannot be asked for by its version."""
    subdirectory: str = ""

    @property
    def project(self) -> Path:
        return self.path / self.subdirectory if self.path.is_dir() else self.path

    @property
    def is_source(self) -> bool:
        return not (self.file or "").endswith(".whl")

    @property
    def line(self) -> str:
        """The package's line in the requirements file for the node's pip."""
        if not self.direct:
            return pip_pin(self.name, self.version)
        inside = f"#subdirectory={self.subdirectory}" if self.subdirectory else ""
        return f"file://${{BUNDLED}}/{parse.quote(self.file or '')}{inside}"


class Resolver:
    def __init__(self, tools: Tools, python: Python) -> None:
        self._tools, self._python = tools, python

    def resolve(
        self,
        lines: Sequence[str],
        search: Sequence[str],
        flags: Iterable[str] = (),
        excluded: Iterable[str] = (),
        constraints: Sequence[str] = (),
    ) -> list[Resolved]:
        """Resolve `lines` and download the result. `search` holds the lines that say where to look."""
        if not lines:
            return []
        directory = self._tools.directory()
        (directory / "excluded.txt").write_text("\n".join(excluded), "utf-8")
        (directory / "pins.txt").write_text("\n".join(constraints), "utf-8")
        command = [
            *(find_uv_bin(), "pip", "compile", "-", "--format=pylock.toml", "--no-header", "--system-certs"),
            *("--excludes=excluded.txt", "--constraints=pins.txt", *self._python.uv_options, *flags),
            # As pip does: the best version from any index, and nothing from tool.uv.
            *("--index-strategy=unsafe-best-match", "--no-sources", "--no-config"),
            *(
                f"--python={sys.executable}",
                "--no-python-downloads",
                f"--cache-dir={self._tools.web.cache.absolute()}/uv",
            ),
            *(["--pre"] if "--pre" in search and "--pre" not in flags else []),
        ]
        failure = "the pip packages could not be resolved"
        output = self._tools.run(failure, command, "\n".join([*search, *lines]), directory)
        logins = {match[2]: match[1] for match in re.finditer(r"://([^/\s]+@)([^/\s]+)", " ".join([*search, *lines]))}
        try:
            chosen = list(
                Pylock.from_dict(tomli.loads(output)).select(environment=self._python.markers, tags=self._python.tags)
            )
        except PylockSelectError as error:
            raise ToolError(f"{failure}: {error}") from None
        return [self._fetch(package, artifact, directory, logins) for package, artifact in chosen]

    def _fetch(self, package: Package, artifact: _Artifact, directory: Path, logins: Mapping[str, str]) -> Resolved:
        name, version = package.name, str(package.version or "")
        if isinstance(artifact, PackageDirectory):
            return Resolved(name, version, directory / artifact.path, None, direct=True)
        parts = parse.urlsplit(artifact.url or (directory / (artifact.path or "")).as_uri())
        host = parts.netloc.rpartition("@")[2]
        url = parts._replace(netloc=logins.get(host, "") + host).geturl()
        if isinstance(artifact, PackageVcs):
            path, file = self._tools.directory(), f"{name}-{artifact.commit_id}"
            sources.clone(self._tools, url, artifact.commit_id, path)
        else:
            path = self._tools.web.fetch(url, artifact.hashes.get("sha256"))
            file = parse.unquote(parts.path).rpartition("/")[2]
        inside = artifact.subdirectory if isinstance(artifact, PackageVcs | PackageArchive) else None
        return Resolved(name, version, path, file, package.is_direct, inside or "")
