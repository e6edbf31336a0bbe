"""`run`: start a user's program as many ranks across the nodes."""

import re
import secrets
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace

from cluster_setup.client.description import Description
from cluster_setup.client.head import Head, OwnLogin
from cluster_setup.client.jobs import SLURM_IS_DOWN, find_job, remark
from cluster_setup.client.launchers import LISTENING, Job, sbatch, wrapper_files
from cluster_setup.client.launchers.job import STOP_ON_ERRORS
from cluster_setup.client.records import recorded
from cluster_setup.client.run import attached, followed, interactive
from cluster_setup.client.run.builder import JobBuilder
from cluster_setup.client.run.checks import check
from cluster_setup.client.run.ending import JobOutcome, hint
from cluster_setup.client.run.limits import exceeded
from cluster_setup.client.run.output import JobOutput
from cluster_setup.client.run.placement import NodeUsage, Placement, place
from cluster_setup.client.run.request import Request
from cluster_setup.client.run.send import send
from cluster_setup.client.slurm.nodes import SINFO, parse_sinfo
from cluster_setup.client.watcher.watcher import Watcher
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.names import count, fold
from cluster_setup.core.paths import ENV_SH
from cluster_setup.core.ranges import choose
from cluster_setup.core.shell import Shell, lines, sh, words

_NO_WATCHER = (
    "--retries, --hang-after and --signal need the watcher, which the nodes lack. "
    "The administrator must provision them, with user_tools."
)
_CONTAINER_NETWORK_WARNING = (
    "Warning: ranks find each other by the nodes' addresses. A Swarm overlay network breaks MPI and NCCL."
)


def checked(request: Request, cluster: Description, output: JobOutput) -> Request:
    """Return the request with its hosts spelt out, or raise UsageError. This contacts no node."""
    names = {node.label: name for name, node in cluster.nodes.items()} | {name: name for name in cluster.nodes}
    request = replace(
        request, hosts=list(dict.fromkeys(names[each] for each in choose(request.hosts, names, "--hosts")))
    )
    check(request, cluster)
    if any(each.startswith("--net") for each in request.container_args):
        output.say(_CONTAINER_NETWORK_WARNING)
    return interactive.with_defaults(request) if request.interactive else request


class JobRun:
    """One use of `run`, with a user's rights. The administrator's subclass adds what only root can do."""

    def __init__(self, head: Head, request: Request, output: JobOutput) -> None:
        self.head, self.request, self.output, self.cluster = head, request, output, head.description
        self.builder = JobBuilder(request, self.cluster, head.user, f"job-{secrets.token_hex(4)}")

    def start(self) -> JobOutcome:
        if self.request.print_only or self.request.detach:
            self._print_or_submit()
            return JobOutcome(0)
        if self.request.is_batch:
            return self._submit_and_follow()
        if self.request.interactive:
            placement = self.place()
            self.send()
            return JobOutcome(interactive.shell(self.head, self.builder.job(placement), self.builder.directory))
        return self.attend()

    def usage(self) -> dict[str, NodeUsage]:
        """Return what is in use on each node. Without Slurm that is only the head's ports, which stand for all."""
        cluster = self.cluster
        if not cluster.slurm:
            ports = frozenset(map(int, re.findall(r"\d+", self.head.ask(LISTENING, "The ports cannot be listed."))))
            return dict.fromkeys(cluster.facts, NodeUsage(ports))
        states = parse_sinfo(self.head.ask(SINFO, SLURM_IS_DOWN))
        return {node: NodeUsage(slurm=states.get(cluster.nodes[node].label)) for node in cluster.facts}

    def obstacles(self) -> Mapping[str, str]:
        """Return, for each node that cannot take part, why not. It is called after `usage`."""
        return {node: why for node in self.cluster.nodes if (why := self.builder.obstacle(node))}

    def outdated_wrappers(self, placement: Placement, job: Job) -> list[str]:
        """Return the nodes whose installed wrapper cannot run the job. Without root, the head's stands for all."""
        usage = self.head.ask(sh("{ask} 2>&1 || true", ask=words(job.wrapper, "--help")), "")
        return [] if can_run(usage, job) else [self.cluster.head]

    def attend(self) -> JobOutcome:
        """Run the job, and relay its output until it ends."""
        assert isinstance(self.head, OwnLogin)
        placement = self.place()
        with self.output.logging(self.request.log) if self.request.log else nullcontext():
            job = self._installed_job(placement, as_batch=False)
            self.announce(job, placement, "")
            return self.explain(attached.attend(self.head, job, self.program, self.output))

    def place(self) -> Placement:
        """Choose the job's nodes, devices and ports, given what is in use."""
        request, user = replace(self.request, env=self.builder.env), self.head.user
        placement = place(request, self.cluster, self.usage(), self.obstacles(), self.builder.on_cpu)
        if placement.partition and (refusals := list(exceeded(request, placement, user, self.cluster.users[user]))):
            raise ClusterSetupError("\n".join(refusals))
        for note in placement.notes:
            self.output.say(note)
        return placement

    def send(self) -> None:
        """Copy the files to be sent, if any, to the share."""
        if not self.request.send:
            return
        copy, shared = send(self.head, self.request.send, self.builder.name), self.cluster.shared_dir
        if copy.is_ownerless:
            self.output.say(
                f"Warning: {shared} does not keep files' owners and modes, so other users can read and change the "
                "job's files. To keep them private, export it without all_squash, or mount it without a fixed owner "
                "and mode."
            )
        if copy.is_exposed:
            self.output.say(
                f"Warning: {shared} is not sticky, so other users can replace the job's files while it runs. "
                f"On its server, run as root: {words('chmod', '+t', self.cluster.export or shared)}"
            )
        self.builder = replace(self.builder, copy=copy)

    def program(self, job: Job) -> Shell:
        """Return bash that runs the job from the head, and ends with it."""
        launcher = self.builder.launcher
        is_batch = launcher.name == "sbatch"  # Then the watcher is inside the batch script.
        program = launcher.program(job) if is_batch else lines(STOP_ON_ERRORS, job.watched(launcher.script(job)))
        return recorded(job, self.builder.directory, program, keep_output=not is_batch) if job.queue else program

    def watched(self, job: Job, wrapper_supports_it: bool = True) -> Job:
        """Return the job with a watcher. Where there can be none it runs without, unless an option needs one."""
        policy = self.request.policy
        try:
            if not (wrapper_supports_it and self.head.has_watcher()):
                raise ClusterSetupError(_NO_WATCHER)
            directory = send(self.head, [], f".watch.{job.name}").directory
        except ClusterSetupError:
            if policy.as_options():
                raise
            return job
        watcher = Watcher(
            directory=directory,
            policy=policy,
            ranks=job.ranks,
            workplace=self.builder.directory,
            is_attended=not self.request.is_batch,
        )
        return replace(job, watcher=watcher).with_options("--watch", directory)

    def announce(self, job: Job, placement: Placement, more: str) -> None:
        nodes = fold(placement.slots) if placement.is_settled else count(placement.count, "node")
        size = count(job.ranks, "rank") + (f" of {count(job.queue.per_rank, 'processor')}" if job.queue else "")
        self.output.say(f"{size} on {nodes} by {self.builder.launcher.name}, in {self.builder.directory}.{more}")

    def explain(self, outcome: JobOutcome) -> JobOutcome:
        self.output.explain(outcome.summary, outcome.evidence, outcome.advice or hint(outcome, self.request))
        return outcome

    def _installed_job(self, placement: Placement, as_batch: bool) -> Job:
        """Send the files, and return the job for the wrapper that `provision` has installed."""

        def adapted(job: Job) -> Job:
            """Adapt a batch job to sbatch. Do this last, since it may write the wrapper's options into a script."""
            return self.builder.launcher.for_batch(job) if as_batch else job

        def outdated(job: Job) -> list[str]:
            return self.outdated_wrappers(placement, adapted(job))

        is_current = not outdated(self.builder.job(placement).with_options("--watch"))
        if not is_current and (nodes := outdated(self.builder.job(placement))):
            raise ClusterSetupError(f"The rank wrapper on {fold(nodes)} is out of date. Provision with --only mpi.")
        self.send()
        job, copy = self.builder.job(placement), self.builder.copy
        if copy and copy.is_exposed and outdated(job):
            # An older wrapper cannot guard the copy. `send` has warned of the danger.
            job = replace(self.builder, copy=copy._replace(is_exposed=False)).job(placement)
        return adapted(job if self.request.print_only else self.watched(job, is_current))

    def _print_or_submit(self) -> None:
        launcher = self.builder.launcher
        as_batch = self.request.detach or launcher.name == "sbatch"
        job = self._installed_job(self.place(), as_batch)
        if self.request.print_only and as_batch:
            self.output.result(sbatch.batch_script(job))
        elif self.request.print_only:
            where = f"# Run this on {self.cluster.nodes[self.cluster.head].label}, as {job.user}."
            self.output.result(f"#!/bin/bash\n{where}\n. {ENV_SH}\n{launcher.program(job)}\n")
        else:
            self._detach(job)

    def _submit(self, job: Job) -> tuple[str, str]:
        """Submit the job as a batch job. Return its ID and the path of its output."""
        submit = recorded(job, self.builder.directory, sbatch.detached(job), keep_output=False)
        answer = self.head.submit(submit, "Slurm refused the job. Correct what it names, and submit the job again.")
        id, _, path = answer.splitlines()[-1].partition(" ")
        return id, path

    def _submit_and_follow(self) -> JobOutcome:
        placement = self.place()
        with self.output.logging(self.request.log) if self.request.log else nullcontext():
            job = self._installed_job(placement, as_batch=True)
            id, path = self._submit(job)
            self.announce(job, placement, f" It is job {id}, with its output in {path}.")
            return self.explain(followed.follow(self.head, id, self.output))

    def _detach(self, job: Job) -> None:
        id, path = self._submit(job)
        self.output.result(f"{id}\n")
        self.output.say(f"Submitted. Its output goes to {path}; it works in {self.builder.directory}.")
        with suppress(ClusterSetupError):  # The job is safe, whatever happens to this question.
            if (submitted := find_job(self.head, id)).state == "pending" and submitted.code != "None":
                self.output.say(f"It waits: {remark(submitted)}")
        self.output.say(f"`cluster-setup logs --follow {job.title or id}` shows it, and `cancel` ends it.")


def can_run(usage: str, job: Job) -> bool:
    """Return whether a wrapper with this usage text has all that the job needs. An older one may."""
    offered = re.findall(r"(?m)^  (--\S+)", wrapper_files()["rank"])
    # A launcher inside an allocation needs ssh-by-srun, which every wrapper with --ranks-by-node has beside it.
    needed = {"--escaped", *set(job.options) & set(offered), *(["--ranks-by-node"] if job.launch else [])}
    return needed <= set(usage.split())
