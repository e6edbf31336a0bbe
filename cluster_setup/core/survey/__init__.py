"""The survey: the first round trip of a run, which gathers each node's facts."""

from cluster_setup.core.survey.facts import Facts
from cluster_setup.core.survey.survey import Survey

__all__ = ["Facts", "Survey"]
