"""Conda and its environments, which are solved once and are the same on every node."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.conda import contributions, settings, stage, survey

FEATURE = Feature(
    name="conda",
    settings=settings.CondaSettings,
    node_settings=settings.CondaNodeSettings,
    conflicts=settings.conflicts,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    hooks=contributions.HOOKS,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
    bundle=lazy(__name__, "bundle:COLLECTOR"),
)
