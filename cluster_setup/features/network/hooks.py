"""What other features tell the checks of the network."""

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.hooks import Hook

SERVICE_PORTS: Hook[CheckRun, tuple[int, str]] = Hook()
"""The TCP ports of daemons, each with the daemon's name. A port is tried wherever something listens on it."""
SERVERS: Hook[CheckRun, str] = Hook()
"""The nodes that all others must reach, besides the head."""
