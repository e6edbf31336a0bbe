"""A container runtime, and the images that jobs run in."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.conda.hooks import TOOL_ENVIRONMENTS
from cluster_setup.features.containers import settings, stage, survey

FEATURE = Feature(
    name="containers",
    settings=settings.ContainerSettings,
    conflicts=settings.conflicts,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    hooks=(TOOL_ENVIRONMENTS.add(stage.apptainer_environment),),
    bundle=lazy(__name__, "bundle:COLLECTOR"),
)
