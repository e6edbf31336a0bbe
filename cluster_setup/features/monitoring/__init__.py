"""Metrics from every node, and Prometheus and Alertmanager on the head."""

from cluster_setup.core.feature import Feature, lazy
from cluster_setup.core.inventory.cluster import SERVICE_ACCOUNTS, ServiceAccount
from cluster_setup.core.removal import Removal
from cluster_setup.features.monitoring import settings, stage, survey
from cluster_setup.features.monitoring.resources import ACCOUNT
from cluster_setup.features.packages.hooks import PREPARATIONS

FEATURE = Feature(
    name="monitoring",
    settings=settings.MonitoringSettings,
    conflicts=settings.conflicts,
    questions=survey.QUESTIONS,
    stage=stage.STAGE,
    hooks=(
        SERVICE_ACCOUNTS.add(lambda cluster: [ServiceAccount(ACCOUNT, 64901, needed=settings.has_exporters(cluster))]),
        PREPARATIONS.add(stage.before_packages),
    ),
    removal=Removal(leave=lambda context, declared: stage.stop_all(context)),
    diagnosis=lazy(__name__, "checks:DIAGNOSIS"),
    bundle=lazy(__name__, "bundle:COLLECTOR"),
)
