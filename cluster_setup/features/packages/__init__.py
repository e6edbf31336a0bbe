"""The system packages of all features, and the repositories that they come from."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.features.packages import settings, stage

FEATURE = Feature(
    name="packages",
    settings=settings.PackageSettings,
    node_settings=settings.PackageNodeSettings,
    stage=stage.STAGE,
    bundle=lazy(__name__, "bundle:COLLECTOR"),
)
