"""Host names and /etc/hosts."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.hosts import settings, stage, survey

FEATURE = Feature(
    name="hosts",
    settings=settings.HostsSettings,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
