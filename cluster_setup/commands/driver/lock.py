"""One changing run at a time. The lock is held by a process on the head, which ends when its run does."""

import getpass
import os
import socket

import gevent

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.remote import NodeError, Remote, Stream
from cluster_setup.core.shell import sh_file

_PATIENCE = 120


def hold(head: Remote) -> None:
    """Until the connection is closed or falls silent. Raises NodeError if another run holds the cluster."""
    if head.has_streams and (stream := _take(head)):
        gevent.spawn(_keep, head, stream)


def _take(head: Remote) -> Stream | None:
    """None if there is no root shell to be had, which the survey explains."""
    who = f"{getpass.getuser()}@{socket.gethostname()}, process {os.getpid()}"
    stream = head.stream(sh_file(__name__, "lock.sh", who=who, patience=_PATIENCE))
    with gevent.Timeout(60, NodeError("the head did not answer within 60 s", id="unreachable")):
        while (answer := stream.hear()) and answer != "ours":  # A login may print other lines first.
            word, _, detail = answer.partition(" ")
            if word == "held":
                fix = f"Let it finish. If it has died, the lock frees itself within {_PATIENCE} s."
                raise NodeError("another run holds the cluster", detail, fix, id="cluster-locked")
            if word == "failed":
                fix = "Make room in /run on the head, then run this again."
                raise NodeError("the cluster's lock cannot be made in /run", detail, fix, id="disk-full")
    return stream if answer else None


def _keep(head: Remote, stream: Stream) -> None:
    """A reboot of the head ends the lock, so it is taken again."""
    while True:
        gevent.sleep(5)
        try:
            stream.write(b"\n")
        except ConnectionError:
            try:
                stream = _take(head) or stream
            except NodeError as error:
                if error.id == "cluster-locked":
                    lost = ClusterSetupError(f"The lock was lost, and another run has taken it: {error.evidence}")
                    gevent.kill(gevent.get_hub().parent, lost)
                    return
