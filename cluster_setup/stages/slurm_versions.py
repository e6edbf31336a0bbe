"""Which versions of Slurm can work together."""

import re
from collections.abc import Iterator, Mapping

from cluster_setup.results import Finding

_RELEASES = ((20, 2), (20, 11), (21, 8), (22, 5), (23, 2), (23, 11), (24, 5))


def _release(version: str) -> int | None:
    """How many releases came before it. Since 24.05 there is one every May and November."""
    match = re.match(r"(\d+)\.(\d+)", version)
    if not match:
        return None
    year, month = int(match[1]), int(match[2])
    since = max(0, (year - 24) * 2 + (month >= 11))
    return sum(release < (year, month) for release in _RELEASES[:-1]) + since


def incompatible(versions: Mapping[str, str], head: str) -> Iterator[Finding]:
    """No node may be newer than the controller, nor more than two releases older; from 24.11 on, three."""
    controller = _release(versions.get(head, ""))
    for node, version in versions.items():
        release = _release(version)
        if controller is None or release is None:
            continue
        window = 3 if controller >= len(_RELEASES) else 2
        if not 0 <= controller - release <= window:
            age = "new" if release > controller else "old"
            yield Finding(
                id="slurm-version-window",
                nodes=(node,),
                cause=f"its Slurm, {version}, is too {age} for the head's, {versions[head]}",
                evidence=", ".join(f"{name} {each}" for name, each in list(versions.items())[:16]),
                fix="Give it the head's release of the operating system, or the head's version of Slurm.",
            )
