"""What the jobs' watcher needs of root: py-spy, a health check on request, and taking lost nodes out and back in."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.core.removal import Removal
from cluster_setup.features.recovery import stage

FEATURE = Feature(
    name="recovery",
    stage=stage.STAGE,
    removal=Removal(leave=lambda context, declared: stage.stop_health_socket()),
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
)
