"""A guard on each of a job's nodes. It ends the ranks there when we say so, and also when we fall silent."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.resources import files

import gevent
from gevent.event import Event

from cluster_setup.core.paths import STATE
from cluster_setup.core.remote import Fleet, NodeError, Remote, Stream
from cluster_setup.core.remote.login import as_login
from cluster_setup.core.shell import Shell, sh, sh_file
from cluster_setup.features.jobs.cgroups import PATIENCE, with_cgroups
from cluster_setup.features.jobs.launchers import LISTENING, wrapper_files, write_files
from cluster_setup.features.jobs.placement import Use

_CLAIMS = "/run/cluster-setup/claims"


class Taken(Exception):
    """Another job has claimed a port or a device since we looked."""


def look(node: Remote) -> Use:
    said = node.check(sh_file(__name__, "look.sh", listening=LISTENING, all_claims=_CLAIMS))

    def numbers(kind: str) -> list[int]:
        return list(map(int, re.findall(rf"(?m)^{kind} (\d+)$", said)))

    return Use(frozenset(numbers("port")), frozenset(numbers("device")), len(numbers("job")))


class Guards:
    def __init__(self, fleet: Fleet, job: str, user: str) -> None:
        self.fleet, self.job, self.user = fleet, job, user
        self.directory = f"{STATE}/{job}"
        self.records = f"{self.directory}/ranks"
        self.joiners = f"{self.directory}/as"
        self.states: dict[str, str] = {}
        """What each last said: ready, idle, running, failed, or stopped with the processes that would not end."""
        self.lost: list[str] = []
        self.changed = Event()
        self._streams: dict[str, Stream] = {}
        self._tasks: list[gevent.Greenlet] = []
        self._stopping = False

    def script(self, claims: Sequence[str]) -> Shell:
        guard = sh_file(
            __name__,
            "guard.sh",
            job=self.job,
            user=self.user,
            directory=self.directory,
            patience=PATIENCE,
            claims=claims,
            all_claims=_CLAIMS,
            write_files=self._write_files,
            remove_dockers=self._removing("docker", "--force"),
            remove_podmans=self._removing("podman", "--force", "--time=0"),
        )
        return with_cgroups(self.job, guard)

    def post(self, claims: Mapping[str, Sequence[str]]) -> None:
        def start(node: Remote) -> str:
            stream = self._streams[node.name] = node.stream(self.script(claims[node.name]))
            with gevent.Timeout(PATIENCE, NodeError(f"it did not answer within {PATIENCE} s", id="unreachable")):
                answer = stream.hear()
            if not answer:
                raise NodeError("the job cannot be prepared", stream.complaint(), "Run `cluster-setup verify`.")
            return answer

        self._tasks.append(gevent.spawn(self._ask))
        answers, errors = self.fleet.each(claims, lambda node: self._note(node.name, start(node)))
        for node, error in errors.items():
            raise error.on(node)
        if set(answers.values()) != {"ready"}:
            raise Taken

    def stop(self) -> None:
        """Return when no process of the job is left on the nodes that we still reach."""
        self._stopping = True
        for node in self.states:
            self._streams[node].say("stop")
        with gevent.Timeout(PATIENCE, False):
            while any(not state.startswith("stopped") and node not in self.lost for node, state in self.states.items()):
                self.changed.clear()
                self.changed.wait()

    def dismiss(self) -> None:
        """Each then removes the job's files and gives up its claims."""
        for stream in self._streams.values():
            stream.say("stop\n")
        gevent.joinall([gevent.spawn(stream.wait) for stream in self._streams.values()], timeout=15)
        gevent.killall(self._tasks)
        for stream in self._streams.values():
            stream.close()

    def _removing(self, runtime: str, *options: str) -> Shell:
        """Remove the job's containers, as its user."""
        remove = sh(
            "{runtime} ps --all --quiet --filter label={job} | xargs -r {runtime} rm {options}",
            runtime=runtime,
            job=self.job,
            options=options,
        )
        return sh("timeout 20 {login}", login=as_login(self.user, ["sh", "-c", remove.quoted]))

    @cached_property
    def _write_files(self) -> Shell:
        join = files(__package__).joinpath("node/join.sh").read_text()
        return write_files(self.directory, wrapper_files() | {"as/rank": join, "as/launcher": join})

    def _note(self, node: str, answer: str) -> str:
        if answer == "ready":
            self.states[node] = answer
            self._tasks.append(gevent.spawn(self._listen, node))
        return answer

    def _ask(self) -> None:
        while not self._stopping:
            # One line more after `stop` would send a guard away before its records are read.
            for node in (node for node in list(self.states) if not self._stopping):
                self._streams[node].say("")
            gevent.sleep(0.5)

    def _listen(self, node: str) -> None:
        while state := self._streams[node].hear():
            if state != self.states[node]:
                self.states[node] = state
                self.changed.set()
        if not self.states[node].startswith("stopped"):
            self.lost.append(node)
            self.changed.set()
