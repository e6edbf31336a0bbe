"""A guard process on each of a job's nodes. It ends the ranks there when told to, or if the controller falls silent."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.resources import files

import gevent
from gevent.event import Event

from cluster_setup.client.launchers import LISTENING, wrapper_files, write_files
from cluster_setup.client.launchers.job import slurm_ids
from cluster_setup.client.run.placement import NodeUsage
from cluster_setup.core.paths import STATE
from cluster_setup.core.remote import Fleet, NodeError, Remote, Stream
from cluster_setup.core.remote.login import as_login
from cluster_setup.core.shell import Shell, sh, sh_file
from cluster_setup.features.jobs.cgroups import SILENCE_SECONDS, with_cgroups

_CLAIMS = "/run/cluster-setup/claims"


class ClaimConflict(Exception):
    """Another job has claimed a port or a device since `read_usage` found it free."""


def read_usage(node: Remote) -> NodeUsage:
    """Return the ports and devices that are in use on the node, and its number of jobs."""
    stdout = node.check(sh_file(__name__, "look.sh", listening=LISTENING, all_claims=_CLAIMS))

    def numbers(kind: str) -> list[int]:
        return list(map(int, re.findall(rf"(?m)^{kind} (\d+)$", stdout)))

    return NodeUsage(frozenset(numbers("port")), frozenset(numbers("device")), len(numbers("job")))


class Guards:
    """The controller's side of one job's guards (node/guard.sh)."""

    def __init__(self, fleet: Fleet, job: str, user: str) -> None:
        self.fleet, self.job, self.user = fleet, job, user
        self.directory = f"{STATE}/{job}"
        self.records = f"{self.directory}/ranks"
        self.join_directory = f"{self.directory}/as"
        self.states: dict[str, str] = {}
        """Each guard's last answer: ready, idle, running, failed, or stopped and the PIDs that would not end."""
        self.lost: list[str] = []
        """The nodes whose connection broke before their guard had stopped."""
        self.changed = Event()
        self._streams: dict[str, Stream] = {}
        self._tasks: list[gevent.Greenlet] = []
        self._stopping = False

    def script(self, claims: Sequence[str]) -> Shell:
        """Return a guard's script. Its claims are lines such as `port 20000` and `device 0`."""
        guard = sh_file(
            __name__,
            "guard.sh",
            job=self.job,
            user=self.user,
            directory=self.directory,
            patience=SILENCE_SECONDS,
            claims=claims,
            all_claims=_CLAIMS,
            slurm_ids=sh("timeout 10 {ids}", ids=slurm_ids(self.job, self.user, sh('"$states"'))),
            write_files=self._write_files,
            remove_dockers=self._remove_containers("docker"),
            remove_podmans=self._remove_containers("podman"),
        )
        return with_cgroups(self.job, guard)

    def post(self, claims: Mapping[str, Sequence[str]]) -> None:
        """Start a guard on each node, with that node's claims. Raise `ClaimConflict` if another job holds one."""

        def start(node: Remote) -> str:
            stream = self._streams[node.name] = node.stream(self.script(claims[node.name]))
            silent = NodeError(f"the node did not answer within {SILENCE_SECONDS} s", id="unreachable")
            with gevent.Timeout(SILENCE_SECONDS, silent):
                answer = stream.read_line()
            if not answer:
                raise NodeError("the job cannot be prepared", stream.complaint(), "Run `cluster-setup verify`.")
            return answer

        self._tasks.append(gevent.spawn(self._poll))
        answers, errors = self.fleet.each(claims, lambda node: self._record_answer(node.name, start(node)))
        for node, error in errors.items():
            raise error.on(node)
        if set(answers.values()) != {"ready"}:
            raise ClaimConflict

    def stop(self) -> None:
        """End the job, and wait until none of its processes is left on the nodes that are still reachable."""
        self._stopping = True
        for node in self.states:
            self._streams[node].say("stop")
        with gevent.Timeout(SILENCE_SECONDS, False):
            while any(not state.startswith("stopped") and node not in self.lost for node, state in self.states.items()):
                self.changed.clear()
                self.changed.wait()

    def dismiss(self) -> None:
        """End the guards. Each removes the job's files and gives up its claims."""
        for stream in self._streams.values():
            stream.say("stop\n")
        gevent.joinall([gevent.spawn(stream.wait) for stream in self._streams.values()], timeout=15)
        gevent.killall(self._tasks)
        for stream in self._streams.values():
            stream.close()

    def _remove_containers(self, runtime: str) -> Shell:
        """Return a command that removes the job's containers, as its user."""
        remove = sh(
            "{runtime} ps --all --quiet --filter label={job} | xargs -r {runtime} rm --force",
            runtime=runtime,
            job=self.job,
        )
        return sh("timeout 20 {login}", login=as_login(self.user, ["sh", "-c", remove.quoted]))

    @cached_property
    def _write_files(self) -> Shell:
        join = files(__package__).joinpath("node/join.sh").read_text()
        return write_files(self.directory, wrapper_files() | {"as/rank": join, "as/launcher": join})

    def _record_answer(self, node: str, answer: str) -> str:
        if answer == "ready":
            self.states[node] = answer
            self._tasks.append(gevent.spawn(self._listen, node))
        return answer

    def _poll(self) -> None:
        while not self._stopping:
            # One line more after `stop` would dismiss a guard before its records are read.
            for node in (node for node in list(self.states) if not self._stopping):
                self._streams[node].say("")
            gevent.sleep(0.5)

    def _listen(self, node: str) -> None:
        while state := self._streams[node].read_line():
            if state != self.states[node]:
                self.states[node] = state
                self.changed.set()
        if not self.states[node].startswith("stopped"):
            self.lost.append(node)
            self.changed.set()
