"""The firewall, and whether traffic gets through between the nodes."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.network import stage, survey

FEATURE = Feature(
    name="network",
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
