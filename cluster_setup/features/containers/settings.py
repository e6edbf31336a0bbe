"""The container runtime, and the images that every node is to have."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from cluster_setup.core.inventory.cluster import Cluster
from cluster_setup.core.inventory.values import ANY_CASE, ONE_OR_MORE, Model, PackageName
from cluster_setup.features.containers.image import ImageEntry, ImageName


class ContainerSettings(Model):
    container_runtime: Annotated[Literal["apptainer", "singularity", "docker", "podman"], ANY_CASE] | None = None
    """The one that `run --container` uses. It is installed where it is missing."""
    container_packages: Annotated[tuple[PackageName, ...], ONE_OR_MORE] = ()
    """The system packages that bring it. Unset: the distribution's Docker or Podman, or conda-forge's Apptainer."""
    container_images: dict[ImageName, ImageEntry] = Field(default={})
    """Images for every node, as `{name: image}`; an image may be just its `source`."""


def conflicts(cluster: Cluster) -> Iterator[str]:
    settings = cluster.settings[ContainerSettings]
    for setting in ("container_images", "container_packages"):
        if getattr(settings, setting) and not settings.container_runtime:
            yield f"{setting}: set container_runtime too, to say which runtime they are for"
    for name, image in settings.container_images.items():
        if image.is_sif and settings.container_runtime in ("docker", "podman"):
            yield f"container_images.{name}: {settings.container_runtime} cannot load a .sif file"
