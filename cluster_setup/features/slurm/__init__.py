"""Slurm: its daemons and configuration, accounting, the health check, and a build from source."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.slurm import contributions, removal, settings, stage, survey

FEATURE = Feature(
    name="slurm",
    settings=settings.SlurmSettings,
    node_settings=settings.SlurmNodeSettings,
    conflicts=settings.conflicts,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    hooks=contributions.HOOKS,
    removal=removal.REMOVAL,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
    bundle=lazy(__name__, "bundle:COLLECTOR"),
)
