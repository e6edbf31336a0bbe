"""What each node is and has."""

from cluster_setup.core.survey.facts import Facts
from cluster_setup.core.survey.survey import Survey

__all__ = ["Facts", "Survey"]
