"""Which firewall a node runs."""

from dataclasses import dataclass
from typing import Literal

from cluster_setup.core.shell import sh_file
from cluster_setup.core.survey.questions import Answers, Questions


@dataclass(frozen=True)
class NetworkFacts:
    firewall: Literal["firewalld", "ufw"] | None = None


def _read(answers: Answers) -> NetworkFacts:
    return NetworkFacts("firewalld" if answers.sections["firewalld"] else "ufw" if answers.sections["ufw"] else None)


QUESTIONS = Questions(read=_read, sections=sh_file(__name__, "survey.sh"))
