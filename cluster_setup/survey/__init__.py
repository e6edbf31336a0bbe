"""What each node is and has."""

from cluster_setup.survey.facts import Facts
from cluster_setup.survey.survey import Survey

__all__ = ["Facts", "Survey"]
