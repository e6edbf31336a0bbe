"""What keeps a node's time."""

import re
from dataclasses import dataclass

from cluster_setup.core.shell import sh_file
from cluster_setup.core.survey.questions import Answers, Questions


@dataclass(frozen=True)
class ClockFacts:
    keeps_time: bool = False
    """Whether a daemon other than chrony has the clock synchronised."""
    time_servers: tuple[str, ...] = ()
    """The servers that other time daemons are, or were, configured with."""


def _read(answers: Answers) -> ClockFacts:
    servers = re.findall(r"(?<!\S)(?!127\.)[\w.:-]+(?!\S)", answers.sections["time-servers"])
    return ClockFacts(bool(answers.sections["other-time-daemon"]), tuple(dict.fromkeys(servers)))


QUESTIONS = Questions(read=_read, sections=sh_file(__name__, "survey.sh"))
