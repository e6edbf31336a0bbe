"""Survey the mounts that the administrator has put in a node's fstab."""

from dataclasses import dataclass

from cluster_setup.core.resources.block import BEGIN, END
from cluster_setup.core.shell import sh
from cluster_setup.core.survey.questions import Answers, Questions

_OUTSIDE_OUR_BLOCK = f"/^{BEGIN}/, /^{END}/ {{ next }} $1 !~ /^#/ {{ print $2 }}"


@dataclass(frozen=True)
class ShareFacts:
    admin_mounts: frozenset[str] = frozenset()
    """The mount points of the administrator's lines in fstab."""


def _read(answers: Answers) -> ShareFacts:
    return ShareFacts(frozenset(path.rstrip("/") for path in answers.sections["fstab"].split()))


QUESTIONS = Questions(read=_read, sections=sh("section fstab; awk {program} /etc/fstab", program=_OUTSIDE_OUR_BLOCK))
