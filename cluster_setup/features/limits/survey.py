"""The highest limits that a node can grant."""

from dataclasses import dataclass

from cluster_setup.core.shell import sh_file
from cluster_setup.core.survey.questions import Answers, Questions


@dataclass(frozen=True)
class HardLimits:
    max_memlock: int | None
    """In bytes. None: unlimited."""
    max_open_files: int


def _read(answers: Answers) -> HardLimits:
    memlock, open_files = answers.sections["hard-limits"].split()
    return HardLimits(int(memlock) if memlock.isdigit() else None, int(open_files))


QUESTIONS = Questions(read=_read, sections=sh_file(__name__, "survey.sh"))
