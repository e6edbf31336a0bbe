"""Downloads on the machine that makes a bundle, with that machine's own proxy and certificates."""

import os
import ssl
from base64 import b64encode
from http.client import HTTPException
from pathlib import Path
from shutil import copyfileobj
from tempfile import NamedTemporaryFile
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_fixed

from cluster_setup.core.bundle.archive import file_checksum
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.resources.file import digest
from cluster_setup.core.text import excerpt
from cluster_setup.core.urls import without_secrets


class DownloadError(ClusterSetupError):
    def __init__(self, url: str, reason: object) -> None:
        super().__init__(excerpt(f"{without_secrets(url)} could not be downloaded: {reason}"))
        self.absent = isinstance(reason, HTTPError) and reason.code in (403, 404, 410)
        """Whether the server answered that it has no such file."""


class Downloader:
    """A downloader that keeps its files in `cache` for the next bundle."""

    def __init__(self, cache: Path, ca_bundle: Path | None = None) -> None:
        self.cache, self.ca_bundle = cache, ca_bundle
        self._tls = ssl.create_default_context()
        if ca_bundle:
            self._tls.load_verify_locations(cadata=ca_bundle.read_text("ascii", "ignore"))
        cache.mkdir(parents=True, exist_ok=True)

    def fetch(self, url: str, sha256: str | None = None) -> Path:
        """Return the path of the downloaded file. A cached copy is used only if `sha256` is given and matches."""
        path = self.cache / (sha256 or digest(url))
        if sha256 and path.exists() and file_checksum(path) == sha256:
            return path
        try:
            self._save(url, path)
        except (OSError, HTTPException, ValueError) as error:
            raise DownloadError(url, error) from None
        if sha256 and (found := file_checksum(path)) != sha256:
            path.unlink()
            raise DownloadError(url, f"the file's SHA-256 is {found}, not {sha256}")
        return path

    @retry(
        retry=retry_if_exception(lambda error: not isinstance(error, HTTPError) or error.code >= 500),
        stop=stop_after_attempt(3),
        wait=wait_fixed(1),
        reraise=True,
    )
    def _save(self, url: str, path: Path) -> None:
        with (
            urlopen(_request(url), timeout=30, context=self._tls) as response,
            NamedTemporaryFile(dir=self.cache, prefix=".") as part,
        ):
            copyfileobj(response, part)
            if getattr(response, "length", None):
                raise HTTPException("the connection ended early")
            part.flush()
            path.unlink(missing_ok=True)
            os.link(part.name, path)


def _request(url: str) -> Request:
    """Build a request. A login in the URL moves to a header that is not passed on in a redirect."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": "cluster-setup"})
    if login:
        request.add_unredirected_header("Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}")
    return request
