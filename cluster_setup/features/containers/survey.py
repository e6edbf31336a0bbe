"""A node's container runtimes and images."""

from collections.abc import Mapping
from dataclasses import dataclass

from cluster_setup.core.resources.file import HEADER
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import sh_file
from cluster_setup.core.survey.questions import Answers, Questions
from cluster_setup.features.containers.resources import IMAGES, LIST_IMAGES


@dataclass(frozen=True)
class ContainerFacts:
    runtimes: Mapping[str, str]
    """The path of each installed runtime, by name. It is "ours" for our wrapper around conda's Apptainer."""
    images: Mapping[str, str]
    """The size and time of each image file, by its name."""
    overlays: frozenset[str]
    """The interfaces that belong to Docker Swarm."""


def _read(answers: Answers) -> ContainerFacts:
    runtimes, images = (fields(answers.sections[name].replace(" ", "\n")) for name in ("runtimes", "images"))
    return ContainerFacts(runtimes, images, frozenset(answers.sections["overlays"].split()))


QUESTIONS = Questions(
    read=_read, sections=sh_file(__name__, "survey.sh", header=HEADER, images=IMAGES, list_images=LIST_IMAGES)
)
