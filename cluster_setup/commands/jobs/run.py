"""`run` with root on the nodes. It looks at each as it is now, and guards the processes of a job that it attends."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from gevent import get_hub
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from cluster_setup.client.launchers import Job
from cluster_setup.client.run.command import JobRun, can_run, checked
from cluster_setup.client.run.ending import JobOutcome
from cluster_setup.client.run.output import JobOutput
from cluster_setup.client.run.placement import NodeUsage, Placement
from cluster_setup.client.run.request import Request
from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.jobs.head import AdminLogin, acting_user, open_jobs_run
from cluster_setup.commands.state import state_directory
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.remote import NodeError
from cluster_setup.core.shell import words
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.jobs import guards
from cluster_setup.features.jobs.attendant import Attendant
from cluster_setup.features.jobs.describing import describe, outline
from cluster_setup.features.jobs.guards import ClaimConflict, Guards
from cluster_setup.features.slurm import node_states


def run_job(inventory: str, request: Request) -> int:
    """Run the job, and return the exit status."""
    # In a thread, since a pager that is not reading must not block the heartbeats to the job's guards.
    output = JobOutput(aside=get_hub().threadpool.apply)
    with open_jobs_run(inventory, request.user) as run:
        request = checked(request, outline(run.cluster), output)
        run.connect_and_survey()
        if error := run.failed.get(run.cluster.head.name):
            raise error
        try:
            return GuardedRun(run, request, output).start().status
        except ClaimConflict:
            raise ClusterSetupError("Other jobs keep taking the ports or devices first. Try again.") from None


class GuardedRun(JobRun):
    """A job that is placed by what the nodes are doing now, with a guard on each node while it is attended."""

    def __init__(self, run: Run, request: Request, output: JobOutput) -> None:
        self.run, self.node = run, run.fleet[run.cluster.head.name]
        self._errors: dict[str, NodeError] = {}
        super().__init__(AdminLogin(self.node, acting_user(run, request.user), describe(run.survey)), request, output)

    def usage(self) -> dict[str, NodeUsage]:
        run = self.run
        uses, self._errors = run.fleet.each(run.nodes, guards.read_usage)
        # A job that is only printed may run at any time, whatever is going on now.
        uses = {node: NodeUsage() if self.request.print_only else use for node, use in uses.items()}
        try:
            states = node_states.ask(self.node, run.survey, list(uses), patience=0) if self.cluster.slurm else {}
        except NodeError:
            if self.request.queues(self.cluster):
                raise
            states = {}  # The other launchers work while Slurm does not.
        return {
            node: replace(use, slurm=states.get(node), holder="".join(run.survey.facts[node][Stack].holders[:1]))
            for node, use in uses.items()
        }

    def obstacles(self) -> Mapping[str, str]:
        return {
            **super().obstacles(),
            **{node: error.cause for node, error in (self.run.failed | self._errors).items()},
        }

    def outdated_wrappers(self, placement: Placement, job: Job) -> list[str]:
        usages, _ = self.run.fleet.each(placement.slots, lambda node: node.run(words(job.wrapper, "--help")).stderr)
        return [node for node, usage in usages.items() if not can_run(usage, job)]

    @retry(
        retry=retry_if_exception_type(ClaimConflict), stop=stop_after_attempt(5), wait=wait_random(0, 1), reraise=True
    )
    def attend(self) -> JobOutcome:
        """Run the job and relay its output. Start over if another job takes its ports or devices first."""
        placement, output = self.place(), self.output
        log = self.request.log or state_directory() / "logs" / f"{self.builder.name}.log"
        with self._guarded(placement) as posted, output.logging(log):
            self.send()
            job = self.watched(self.builder.job(placement)).with_options("--record", posted.records)
            job = replace(job, wrapper=f"{posted.directory}/rank", join_directory=posted.join_directory)
            self.announce(job, placement, f" Log: {log}")
            attendant = Attendant(posted, self.node, placement.slots if placement.is_settled else ())
            return self.explain(attendant.run(self.program(job), job, output.stdout, output.stderr))

    @contextmanager
    def _guarded(self, placement: Placement) -> Iterator[Guards]:
        """Claim the job's ports and devices on its nodes until the block ends."""
        ports = [f"port {port}" for port in placement.ports]
        own_devices = placement.on_devices and not placement.partition
        claims = {self.node.name: ports} | {
            node: [*ports, *(f"device {id}" for id in slots if own_devices)] for node, slots in placement.slots.items()
        }
        posted = Guards(self.run.fleet, self.builder.name, self.head.user)
        try:
            posted.post(claims)
            yield posted
        finally:
            posted.dismiss()
