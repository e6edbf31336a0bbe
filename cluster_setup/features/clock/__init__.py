"""One time for the whole cluster."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.clock import settings, stage, survey

FEATURE = Feature(
    name="clock",
    settings=settings.ClockSettings,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
