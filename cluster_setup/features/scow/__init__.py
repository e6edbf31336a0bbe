"""What the SCOW portal needs of the cluster."""

from cluster_setup.core.feature import Feature
from cluster_setup.features.scow import settings, stage

FEATURE = Feature(
    name="scow",
    settings=settings.ScowSettings,
    enabled=settings.uses_scow,
    stage=stage.STAGE,
    hooks=stage.HOOKS,
)
