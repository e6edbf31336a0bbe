"""`run`: start a user's program as many ranks across the nodes."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, named_nodes, open_run
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.names import fold
from cluster_setup.core.paths import ENV_SH
from cluster_setup.core.remote import NodeError
from cluster_setup.core.remote.login import as_login
from cluster_setup.core.report.job import JobOutput
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.report.terminal import count
from cluster_setup.core.shell import words
from cluster_setup.features.jobs import guards
from cluster_setup.features.jobs.builder import JobBuilder
from cluster_setup.features.jobs.ending import JobOutcome, hint
from cluster_setup.features.jobs.guards import ClaimConflict, Guards
from cluster_setup.features.jobs.launchers import Job, sbatch, wrapper_files
from cluster_setup.features.jobs.placement import NodeUsage, Placement, place
from cluster_setup.features.jobs.request import Request, check, check_user
from cluster_setup.features.jobs.send import send
from cluster_setup.features.jobs.watch import Watch
from cluster_setup.features.shares.settings import ShareSettings, shares_of
from cluster_setup.features.slurm import node_states
from cluster_setup.features.slurm.settings import uses_slurm

_CONTAINER_NETWORK_WARNING = (
    "Warning: ranks find each other by the nodes' addresses. A Swarm overlay network breaks MPI and NCCL."
)


def run_job(inventory: str, request: Request, output: JobOutput) -> JobOutcome:
    with open_run(load_inventory(inventory), Progress()) as run:
        request = replace(request, hosts=list(dict.fromkeys(named_nodes(run.cluster, request.hosts, "--hosts"))))
        check(request, run.cluster)
        if any(each.startswith("--net") for each in request.container_args):
            output.say(_CONTAINER_NETWORK_WARNING)
        run.connect_and_survey()
        if error := run.failed.get(run.cluster.head.name):
            raise error.on(run.cluster.head.name)
        check_user(request, run.cluster)
        builder = JobBuilder(request, run.survey, f"job-{secrets.token_hex(4)}")
        try:
            if request.print_only or request.detach:
                return _print_or_submit(run, builder, output)
            return _run_attached(run, builder, output)
        except NodeError as error:
            raise error.on(run.cluster.head.name) from None
        except ClaimConflict:
            raise ClusterSetupError("Other jobs keep taking the ports or devices first. Try again.") from None


def _place(run: Run, builder: JobBuilder, output: JobOutput) -> Placement:
    """Choose the job's nodes, devices and ports, given what is in use."""
    request, head = builder.request, run.fleet[run.cluster.head.name]
    uses, errors = run.fleet.each(run.nodes, guards.read_usage)
    # A job that is only printed may run at any time, whatever is going on now.
    uses = {node: NodeUsage() if request.print_only else use for node, use in uses.items()}
    try:
        states = node_states.ask(head, run.survey, list(uses), patience=0) if uses_slurm(run.cluster) else {}
        uses = {node: replace(use, slurm=states.get(node)) for node, use in uses.items()}
    except NodeError:
        if request.queues(run.cluster):  # The other launchers work while Slurm does not.
            raise
    obstacles = {node: why for node, facts in run.survey.facts.items() if (why := builder.obstacle(facts))}
    obstacles |= {node: error.cause for node, error in (run.failed | errors).items()}
    placement = place(request, run.survey, uses, obstacles, builder.on_cpu)
    for note in placement.notes:
        output.say(note)
    return placement


def _print_or_submit(run: Run, builder: JobBuilder, output: JobOutput) -> JobOutcome:
    """Print the job's script, or submit it as a batch job. Either uses the wrapper that `provision` has installed."""
    request, head, placement = builder.request, run.fleet[run.cluster.head.name], _place(run, builder, output)
    as_batch = request.detach or builder.launcher.name == "sbatch"

    def job_of(builder: JobBuilder) -> Job:
        return builder.launcher.for_batch(builder.job(placement)) if as_batch else builder.job(placement)

    if outdated := _outdated_wrappers(run, placement, job_of(builder)):
        raise ClusterSetupError(f"The rank wrapper on {fold(outdated)} is out of date. Provision with --only mpi.")
    builder = _send(run, builder, output)
    job = job_of(builder)
    if builder.copy and builder.copy.is_exposed and _outdated_wrappers(run, placement, job):
        # The last release's wrapper cannot guard the copy. `_send` has warned of the danger.
        job = job_of(replace(builder, copy=builder.copy._replace(is_exposed=False)))
    if request.print_only and as_batch:
        output.result(sbatch.batch_script(job))
    elif request.print_only:
        where = f"# Run this on {run.cluster.head.label}, as {job.user}."
        output.result(f"#!/bin/bash\n{where}\n. {ENV_SH}\n{builder.launcher.program(job)}\n")
    else:
        submit = as_login(job.user, ["bash", "-c", sbatch.detached(job).quoted])
        answer = head.check(submit, fix="Correct what sbatch names, and submit the job again.")
        id, _, path = answer.splitlines()[-1].partition(" ")
        output.say(f"Submitted. Its output goes to {path}; it works in {builder.directory}.")
        output.say(f"On a node, `squeue --job {id}` shows it, and `scancel {id}` ends it.")
        output.result(f"{id}\n")
    return JobOutcome(0)


def _outdated_wrappers(run: Run, placement: Placement, job: Job) -> list[str]:
    """Return the nodes whose installed wrapper lacks one of the job's options. An older wrapper may have them all."""
    used = {"--escaped", *set(job.options) & set(re.findall(r"(?m)^  (--\S+)", wrapper_files()["rank"]))}
    usages, _ = run.fleet.each(placement.slots, lambda node: node.run(words(job.wrapper, "--help")).stderr)
    return [node for node, usage in usages.items() if not used <= set(usage.split())]


def _send(run: Run, builder: JobBuilder, output: JobOutput) -> JobBuilder:
    """Copy the files to be sent, if any, to the share, and return the assembly with that copy."""
    if not builder.request.send:
        return builder
    copy = send(run.fleet[run.cluster.head.name], run.cluster, builder.request.send, builder.user, builder.name)
    shared = run.cluster.settings[ShareSettings].shared_dir
    if copy.is_ownerless:
        output.say(
            f"Warning: {shared} does not keep files' owners and modes, so other users can read and change the job's "
            "files. To keep them private, export it without all_squash, or mount it without a fixed owner and mode."
        )
    if copy.is_exposed:
        output.say(
            f"Warning: {shared} is not sticky, so other users can replace the job's files while it runs. "
            f"On its server, run as root: {words('chmod', '+t', shares_of(run.cluster)[shared].export or shared)}"
        )
    return replace(builder, copy=copy)


@contextmanager
def _guarded(run: Run, builder: JobBuilder, placement: Placement) -> Iterator[Guards]:
    """Claim the job's ports and devices on its nodes until the block ends."""
    ports = [f"port {port}" for port in placement.ports]
    own_devices = placement.on_devices and not placement.partition
    claims = {run.cluster.head.name: ports} | {
        node: [*ports, *(f"device {id}" for id in slots if own_devices)] for node, slots in placement.slots.items()
    }
    posted = Guards(run.fleet, builder.name, builder.user)
    try:
        posted.post(claims)
        yield posted
    finally:
        posted.dismiss()


@retry(retry=retry_if_exception_type(ClaimConflict), stop=stop_after_attempt(5), wait=wait_random(0, 1), reraise=True)
def _run_attached(run: Run, builder: JobBuilder, output: JobOutput) -> JobOutcome:
    """Run the job and relay its output until it ends. Start over if another job takes its ports or devices first."""
    request, head, placement = builder.request, run.fleet[run.cluster.head.name], _place(run, builder, output)
    with _guarded(run, builder, placement) as posted, output.logging(request.log, builder.name) as log:
        builder = _send(run, builder, output)
        job = builder.job(placement).with_options("--record", posted.records)
        job = replace(job, wrapper=f"{posted.directory}/rank", join_directory=posted.join_directory)
        chosen = placement.count == len(placement.slots)
        nodes = fold(placement.slots) if chosen else count(placement.count, "node")
        size = count(job.ranks, "rank") + (f" of {count(job.queue.per_rank, 'processor')}" if job.queue else "")
        output.say(f"{size} on {nodes} by {builder.launcher.name}, in {builder.directory}. Log: {log}")
        watch = Watch(posted, head, placement.slots if chosen else ())
        ending = watch.run(builder.launcher.program(job), job.queue, output.stdout, output.stderr)
        output.explain(ending.summary, ending.evidence, ending.advice or hint(ending, request))
        return ending
