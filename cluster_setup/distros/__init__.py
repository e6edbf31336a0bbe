"""Package names, paths and service names, so that no stage needs to know the distribution."""

from collections.abc import Mapping

from cluster_setup.distros.debian import DEBIAN, UBUNTU
from cluster_setup.distros.distro import Distro

DISTROS = (DEBIAN, UBUNTU)

__all__ = ["DISTROS", "Distro", "identify"]


def identify(os_release: Mapping[str, str]) -> Distro | None:
    """A derivative counts as its parent. Its version numbers are its own, so they are not judged."""
    for name in (os_release.get("ID", ""), *os_release.get("ID_LIKE", "").split()):
        for distro in DISTROS:
            if distro.id == name:
                major = os_release.get("VERSION_ID", "").partition(".")[0]
                too_old = name == os_release.get("ID") and major.isdigit() and int(major) < distro.oldest
                return None if too_old else distro
    return None
