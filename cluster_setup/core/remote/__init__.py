"""The only code that contacts nodes."""

from cluster_setup.core.remote.batch import Outcome, Script
from cluster_setup.core.remote.failures import NodeError
from cluster_setup.core.remote.fleet import Fleet
from cluster_setup.core.remote.remote import Remote
from cluster_setup.core.remote.stream import Stream

__all__ = ["Fleet", "NodeError", "Outcome", "Remote", "Script", "Stream"]
