"""InfiniBand and RoCE: which ports carry jobs, and whether they work."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.rdma import settings, survey

FEATURE = Feature(
    name="rdma",
    settings=settings.RdmaSettings,
    node_settings=settings.RdmaNodeSettings,
    conflicts=settings.conflicts,
    questions=survey.QUESTIONS,
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
