"""Which MUNGE key a node has."""

from dataclasses import dataclass, field

from cluster_setup.core.shell import sh
from cluster_setup.core.survey.questions import Questions

MUNGE_KEY = "/etc/munge/munge.key"
ROUND_TRIP = sh("munge --no-input | unmunge")
"""Has the node's munged make a credential and read it back. `verify` and Slurm's health check both run it."""


@dataclass(frozen=True)
class MungeFacts:
    key_checksum: str = field(repr=False)
    """The SHA-256 of the node's key, or empty if it has none."""


QUESTIONS = Questions(
    read=lambda answers: MungeFacts(answers.sections["munge-key"].partition(" ")[0]),
    sections=sh("section munge-key; sha256sum <{key}", key=MUNGE_KEY),
)
