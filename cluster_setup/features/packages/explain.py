"""Explains a failing program by a file that is no longer what its package installed."""

import re
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.inventory.settings import VIA_CONTROLLER
from cluster_setup.core.shell import sh
from cluster_setup.features.packages.hooks import ESSENTIAL


def damaged_package(run: CheckRun, node: str, symptom: Symptom) -> Symptom | None:
    """Return the symptom with a damaged package as its cause and reinstalling as its fix, or None if there is none."""
    manager = run.facts[node].distro.manager
    listing = run.on(node, manager.damaged("|".join(ESSENTIAL.gather(run.cluster))), timeout=20).stdout
    if not (damaged := re.findall(r"(?m)^([\w.+:-]+) (/.*)", listing)):
        return None
    packages = list(dict.fromkeys(package for package, _ in damaged))
    proxy = run.settings.proxy if run.settings.proxy != VIA_CONTROLLER else None
    command = manager.reinstall(packages)
    if proxy and re.fullmatch(r"[\w.:/-]+", proxy):  # A proxy URL with a password must not be printed.
        command = sh("http_proxy={proxy} {command}", proxy=proxy, command=command)
    return replace(
        symptom,
        nodes=(node,),
        cause=f"{symptom.cause}: {damaged[0][1]} is missing or altered",
        evidence="\n".join([symptom.evidence, *(f"{path} (from {package})" for package, path in damaged[:5])]).strip(),
        advice="",
        commands=(command,),
        is_cause=True,
    )
