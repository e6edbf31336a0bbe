"""Which services of monitoring a node has. Only those need removing, so a node without any costs no probe."""

from dataclasses import dataclass

from cluster_setup.core.shell import sh
from cluster_setup.core.survey.questions import Answers, Questions
from cluster_setup.features.monitoring.services import ALL, MonitoringService


@dataclass(frozen=True)
class MonitoringFacts:
    services: tuple[MonitoringService, ...] = ()


def _read(answers: Answers) -> MonitoringFacts:
    found = answers.sections["monitoring"].split()
    return MonitoringFacts(tuple(each for each in ALL if each.unit_path in found))


_LOOK = sh(
    'section monitoring\nfor unit in {paths}; do [ ! -e "$unit" ] || echo "$unit"; done',
    paths=[each.unit_path for each in ALL],
)
QUESTIONS = Questions(read=_read, sections=_LOOK)
