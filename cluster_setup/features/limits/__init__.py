"""Limits on locked memory and open files, and shared memory that outlasts a logout."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.limits import stage, survey

FEATURE = Feature(
    name="limits",
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
