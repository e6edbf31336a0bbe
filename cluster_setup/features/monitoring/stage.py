"""Remove the services that are no longer wanted. Start the exporters, and then the servers that scrape them."""

from collections.abc import Iterator

from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.resources.service import stopped
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Survey
from cluster_setup.features.monitoring import exporters, servers
from cluster_setup.features.monitoring.programs import programs_of
from cluster_setup.features.monitoring.services import wanted
from cluster_setup.features.monitoring.settings import MonitoringSettings, has_exporters, has_servers
from cluster_setup.features.monitoring.survey import MonitoringFacts
from cluster_setup.features.slurm.settings import uses_slurm
from cluster_setup.features.user_tools.survey import UserToolFacts


def _packages(context: NodeContext) -> Iterator[str]:
    return (name for program in programs_of(context.cluster, context.node) for name in program.packages(context))


def before_packages(context: NodeContext) -> Iterator[Resource]:
    programs = () if "monitoring" in context.survey.skipped else programs_of(context.cluster, context.node)
    return (program.masked_unit() for program in programs if program.packages(context))


def stop_all(context: NodeContext) -> Iterator[Resource]:
    return (stopped(each.unit) for each in context.facts[MonitoringFacts].services)


def _exporters(context: NodeContext) -> Iterator[Resource]:
    for service in context.facts[MonitoringFacts].services:
        if service not in wanted(context):
            yield from service.removed()
    for program in programs_of(context.cluster, context.node):
        yield from program.build(context)
    if has_exporters(context.cluster):
        yield from (*exporters.collector(context), *exporters.slurm_collector(context), *exporters.exporter(context))


def _servers(context: NodeContext) -> Iterator[Resource]:
    if context.is_head and has_exporters(context.cluster):
        yield from servers.for_any_prometheus(context)
    if context.is_head and has_servers(context.cluster):
        yield from (*servers.alertmanager(context), *servers.prometheus(context))


def _limitations(survey: Survey) -> Iterator[str]:
    cluster, settings = survey.cluster, survey.settings[MonitoringSettings]
    if has_servers(cluster) and not (settings.alert_webhook or settings.alert_mail):
        yield "Alerts are sent to nobody. Set `alert_webhook` or `alert_mail`."
    head = survey.facts.get(cluster.head.name)
    if has_exporters(cluster) and uses_slurm(cluster) and head and not head[UserToolFacts].has_python:
        yield (
            "The head has no Python 3.10 or later, so there are no metrics of Slurm or of jobs, and a node that is "
            "drained on purpose still sends alerts. Add python3 (on the RHEL family, python3.12) to `packages`."
        )


STAGE = Stage("monitoring", (_exporters, _servers), _packages, limitations=_limitations)
