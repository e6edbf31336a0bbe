"""Adds container images to a bundle: files at URLs, and images that skopeo pulls from registries."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster_setup.core.bundle.context import BundleContext, Collector
from cluster_setup.core.errors import ClusterSetupError, UsageError
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.text import excerpt
from cluster_setup.features.containers.image import Image
from cluster_setup.features.containers.resources import auth_file, pulled_member
from cluster_setup.features.containers.settings import ContainerSettings

_OCI_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}


def _require_tools(cluster: Cluster) -> None:
    for name, image in cluster.settings[ContainerSettings].container_images.items():
        if image.in_registry and not shutil.which("skopeo"):
            raise UsageError(f"container_images.{name}: install skopeo on this machine, to pull the image.")
        if image.password_env and not os.environ.get(image.password_env):
            raise UsageError(f"container_images.{name}: the variable that password_env names is not set.")


def _collect(context: BundleContext) -> None:
    architectures = sorted({machine.architecture for machine in context.machines.values()})
    for image in context.cluster.settings[ContainerSettings].container_images.values():
        context.download(image.source, image.sha256)
        for architecture in architectures if image.in_registry else ():
            context.announce(f"pull {image.source} for {architecture}")
            with TemporaryDirectory(dir=context.web.cache) as scratch:
                context.packer.add(pulled_member(image, architecture), _pull(image, architecture, Path(scratch)))


def _pull(image: Image, architecture: str, scratch: Path) -> Path:
    """Pull the image into a Docker archive in `scratch`, and return its path."""
    logins, archive = scratch / "auth.json", scratch / "image.tar"
    logins.write_text(auth_file(image, os.environ.get(image.password_env or "", "")))
    platform = ["--override-os", "linux", "--override-arch", _OCI_NAMES.get(architecture, architecture)]
    copy = ["copy", "--authfile", logins.name, f"--src-tls-verify={str(not image.plain_http).lower()}"]
    command = ["skopeo", *platform, *copy, image.source, f"docker-archive:{archive.name}"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ClusterSetupError(f"{image.source} could not be pulled:\n{excerpt(done.stderr, 5)}")
    return archive


COLLECTOR = Collector(_collect, require=_require_tools)
