"""`forward`: make a port of a job's first node a port of this machine.

Each connection goes through the head to that node's own loopback, where Jupyter and TensorBoard listen by default.
"""

import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from threading import Thread

from cluster_setup.client.description import HEAD
from cluster_setup.client.head import Head
from cluster_setup.client.jobs import end_message, find_job, remark
from cluster_setup.client.process import Stream
from cluster_setup.client.slurm.jobs import SlurmJob
from cluster_setup.core.errors import ClusterSetupError, UsageError
from cluster_setup.core.shell import sh
from cluster_setup.core.text import excerpt

_POLL_SECONDS = 5


def forward(head: Head, wanted: str, port: int, local_port: int | None, say: Callable[[str], None]) -> None:
    """Serve the port until the job ends. Without `local_port` it has the same number here, or else a free one."""
    job = find_job(head, wanted)
    head = head.acting_for(job.user)
    if job.is_over:
        raise ClusterSetupError(end_message(job))
    if job.state == "pending":
        say(f"Job {job.id} waits: {remark(job)} The port will answer once the job runs.")
    # On the job's own node, the same number would lead back to this listener, and be taken from the job.
    same = 0 if Path(HEAD).exists() else port
    if local_port == port and not same:
        raise UsageError("--local-port: on a node of the cluster, it must differ from PORT.")
    with _listen(local_port or same, or_any=not local_port) as listener:
        listener.settimeout(_POLL_SECONDS)
        say(f"Port {port} of job {job.id} is at http://localhost:{listener.getsockname()[1]} until you press Ctrl-C.")
        looked = time.monotonic()
        while not job.is_over:
            connection = None
            with suppress(TimeoutError):
                connection, _ = listener.accept()
            if not job.nodes or time.monotonic() - looked > _POLL_SECONDS:
                looked = time.monotonic()
                with suppress(ClusterSetupError):  # The port works while Slurm restarts.
                    job = find_job(head, str(job.id))
            if connection:
                Thread(target=_relay, args=(connection, head, job, port, say), daemon=True).start()
    say(end_message(job))


def _listen(port: int, or_any: bool) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if or_any:
            return _listen(0, or_any=False)
        raise ClusterSetupError(f"Port {port} of this machine cannot be used: {error.strerror}.") from None


def _relay(connection: socket.socket, head: Head, job: SlurmJob, port: int, say: Callable[[str], None]) -> None:
    with connection:
        if not job.nodes:
            return
        node = job.nodes[0]
        ssh = sh("ssh -x -o BatchMode=yes -o LogLevel=ERROR {node}", node=node)
        script = sh("{ssh} -W localhost:{port} 2>/dev/null || {ssh} -W {node}:{port}", ssh=ssh, node=node, port=port)
        try:
            with closing(head.stream(script)) as stream:
                Thread(target=_send, args=(connection, stream), daemon=True).start()
                for chunk in iter(stream.read, b""):
                    connection.sendall(chunk)
                if complaint := excerpt(stream.complaint(), 1):
                    say(f"Nothing answers at port {port} of {node}: {complaint}")
        except ClusterSetupError as error:
            say(str(error))
        except OSError:
            return  # The browser has closed the connection.


def _send(connection: socket.socket, stream: Stream) -> None:
    with suppress(OSError, ValueError):  # Either end may have been closed.
        while chunk := connection.recv(1 << 16):
            stream.write(chunk)
        stream.finish()
