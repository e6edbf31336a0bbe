"""Directories that are the same on every node, over NFS."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.shares import removal, settings, stage, survey

FEATURE = Feature(
    name="shares",
    settings=settings.ShareSettings,
    conflicts=settings.conflicts,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    hooks=stage.HOOKS,
    removal=removal.REMOVAL,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
