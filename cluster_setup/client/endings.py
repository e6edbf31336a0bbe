"""What a rank's exit status and last output say of why it ended."""

import re
import signal

from cluster_setup.core.text import excerpt

SIGNALS = {128 + each: each.name for each in signal.Signals}
"""The name of the signal that each exit status stands for."""

# What gloo, NCCL, HCCL, MPI, Horovod and TensorFlow say when the fault is a peer's.
_PEER_LOST = re.compile(
    r"(closed|reset) by (remote )?peer|Broken pipe|remote process exited|ncclRemoteError|EI000[26]"
    r"|Horovod has been shut down|UNAVAILABLE: |UnavailableError|failed to recv, got 0 bytes"
)


def lost_a_peer(output: str) -> bool:
    """Whether a rank's last output blames a peer. Which of the two ends first is a matter of chance."""
    return bool(_PEER_LOST.search(excerpt(output, 12)))
