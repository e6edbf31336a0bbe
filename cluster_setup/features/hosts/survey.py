"""Survey a node's fully qualified name, and whether it has cloud-init."""

from dataclasses import dataclass

from cluster_setup.core.remote import Script
from cluster_setup.core.resources.block import PRINT_BLOCK
from cluster_setup.core.shell import sh_file, words
from cluster_setup.core.survey.questions import Answers, Questions

HOSTS = "/etc/hosts"


@dataclass(frozen=True)
class HostsFacts:
    fqdn: str = ""
    """The host name with a domain, if /etc/hosts gives it one."""
    cloud_init: bool = False


def _read(answers: Answers) -> HostsFacts:
    return HostsFacts(answers.sections["fqdn"].partition(" ")[0], bool(answers.sections["cloud-init"]))


QUESTIONS = Questions(
    read=_read,
    sections=sh_file(__name__, "survey.sh"),
    records=lambda cluster: {HOSTS: Script(words(PRINT_BLOCK, HOSTS))},
)
