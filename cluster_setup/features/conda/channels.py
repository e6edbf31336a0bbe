"""The URLs of conda packages: as a pin records them, and as they are fetched."""

from collections.abc import Iterable
from urllib.parse import unquote

from cluster_setup.core.urls import without_secrets


def file_name(pin: str) -> str:
    return unquote(pin.partition("#")[0].rpartition("/")[2])


def download_url(url: str, channels: Iterable[str], mirror: str | None) -> str:
    """Return the URL from which to fetch a pinned package: with its channel's login, or on the mirror."""
    channel, subdir, file = url.rsplit("/", 2)
    for each in sorted((each.rstrip("/") for each in channels), key=lambda each: "://" not in each):
        if without_secrets(each) == channel:
            return f"{each}/{subdir}/{file}"
        if mirror and channel.endswith(f"/{each}"):
            return f"{mirror.rstrip('/')}/{each}/{subdir}/{file}"
    return url
