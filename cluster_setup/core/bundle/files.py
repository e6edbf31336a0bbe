"""The plain files of a bundle: those on this machine, those at URLs, and images from registries."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster_setup.core.bundle.order import Order
from cluster_setup.core.errors import ClusterSetupError, UsageError
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.files import carried_member
from cluster_setup.core.resources.downloads import member_for
from cluster_setup.core.text import excerpt
from cluster_setup.features.containers.resources import auth_file, pulled_member
from cluster_setup.features.containers.settings import Image

_OCI_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}


def require_tools(cluster: Cluster) -> None:
    for name, image in cluster.settings.container_images.items():
        if image.in_registry and not shutil.which("skopeo"):
            raise UsageError(f"container_images.{name}: install skopeo on this machine, to pull it.")
        if image.password_env and not os.environ.get(image.password_env):
            raise UsageError(f"container_images.{name}: the variable that password_env names is not set.")


def collect(order: Order) -> None:
    for written, path in order.cluster.files.items():
        order.announce(f"add {written}")
        order.packer.add_tar(carried_member(written), dict(_contents(Path(written).name, path.resolve())))
    for url, checksum in dict(_urls(order)).items():
        order.announce(excerpt(f"download {url}"))
        order.packer.add(member_for(url), order.web.fetch(url, checksum))
    for image in (each for each in order.cluster.settings.container_images.values() if each.in_registry):
        for architecture in sorted({machine.architecture for machine in order.machines.values()}):
            order.announce(f"pull {image.source} for {architecture}")
            with TemporaryDirectory(dir=order.web.cache) as scratch:
                order.packer.add(pulled_member(image, architecture), _pull(image, architecture, Path(scratch)))


def _contents(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """A folder goes without its .git, which may hold a login."""
    if path.is_symlink() or not path.is_dir():
        yield name, path
        return
    for child in sorted(path.iterdir()):
        if child.name not in (".git", "__pycache__"):
            yield from _contents(os.path.join(name, child.name), child)  # noqa: PTH118


def _urls(order: Order) -> Iterator[tuple[str, str | None]]:
    settings = order.cluster.settings
    sources = [(settings.slurm_source or "", settings.slurm_source_sha256)]
    sources += [(image.source, image.sha256) for image in settings.container_images.values()]
    for name, machine in order.machines.items():
        files = order.cluster.by_name[name].settings.accelerator_files
        sources += [
            (each.source, each.sha256) for each in files if each.kind.architecture in ("", machine.architecture)
        ]
    return ((source, checksum) for source, checksum in sources if source.startswith(("http://", "https://")))


def _pull(image: Image, architecture: str, scratch: Path) -> Path:
    logins, archive = scratch / "auth.json", scratch / "image.tar"
    logins.write_text(auth_file(image, os.environ.get(image.password_env or "", "")))
    platform = ["--override-os", "linux", "--override-arch", _OCI_NAMES.get(architecture, architecture)]
    copy = ["copy", "--authfile", logins.name, f"--src-tls-verify={str(not image.plain_http).lower()}"]
    command = ["skopeo", *platform, *copy, image.source, f"docker-archive:{archive.name}"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ClusterSetupError(f"{image.source} could not be pulled:\n{excerpt(done.stderr, 5)}")
    return archive
