"""The only code that contacts nodes."""

from cluster_setup.engine.batch import Outcome, Script
from cluster_setup.engine.failures import NodeError
from cluster_setup.engine.fleet import Fleet
from cluster_setup.engine.remote import Remote
from cluster_setup.engine.stream import Stream

__all__ = ["Fleet", "NodeError", "Outcome", "Remote", "Script", "Stream"]
