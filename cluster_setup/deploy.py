"""The stages as a pyinfra deploy, for the stock `pyinfra` command and for deploys of your own.

from cluster_setup.deploy import provision

provision("hosts", "ssh")
"""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

from gevent.lock import RLock
from pyinfra import logger
from pyinfra.api.command import FunctionCommand
from pyinfra.api.deploy import deploy
from pyinfra.api.exceptions import DeployError
from pyinfra.api.operation import operation
from pyinfra.api.state import State
from pyinfra.context import ctx_state, host, state

from cluster_setup.commands.driver.preflight import preflight
from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.smoke import run_smoke
from cluster_setup.core.errors import UsageError
from cluster_setup.core.feature import select_stages
from cluster_setup.core.inventory import validate
from cluster_setup.core.inventory.cluster import FILE_CHECKS
from cluster_setup.core.remote import Fleet
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.report.terminal import describe, job_line
from cluster_setup.core.results import Finding, has_error, merged
from cluster_setup.core.stage import Stage, Step
from cluster_setup.features import all_features, all_stages

__all__ = ["provision", "smoke"]

_runs: WeakKeyDictionary[State, dict[tuple[object, ...], Run]] = WeakKeyDictionary()
_lock = RLock()


@deploy("cluster-setup")
def provision(*only: str, interrupt_jobs: bool = False) -> None:
    """Run preflight and then these stages, or else all of them.

    A stage that would break running jobs is left out, and fails the deploy, unless `interrupt_jobs` is true.
    """
    try:
        chosen = select_stages(all_stages(), only)
        run = _shared_run(chosen, interrupt_jobs)
    except UsageError as error:
        raise DeployError(str(error)) from None
    for stage in chosen:
        for step in stage.steps:
            _step(run=run, stage=stage, step=step, name=f"{stage.name}: {step.__name__.strip('_').replace('_', ' ')}")
    _conclude(run=run, stages=chosen, name="check that nothing was left out")


@deploy("cluster-setup")
def smoke() -> None:
    """Run the smoke job, from the head."""
    _smoke(name="smoke job")


def _new_run() -> Run:
    try:
        cluster = validate(state.inventory, "inventory", Path(state.cwd or "."), all_features())
        for check in FILE_CHECKS.gather(cluster):
            check()
    except UsageError as error:
        raise DeployError(str(error)) from None
    limit = [node.name for node in cluster.nodes if state.is_host_in_limit(state.inventory.get_host(node.host))]
    return Run(cluster, Fleet(cluster, state.inventory), Progress(), limit)


def _shared_run(chosen: Sequence[Stage], interrupt_jobs: bool) -> Run:
    """Return the run that all hosts share, after its survey and preflight.

    pyinfra reads a deploy once for each host. The first to get here does that work for the whole cluster.
    """
    with _lock:
        runs = _runs.setdefault(ctx_state.get(), {})
        key = (interrupt_jobs, *(stage.name for stage in chosen))
        if key not in runs:
            run = _new_run()
            run.interrupt_jobs = interrupt_jobs
            run.set_up_tunnel()
            run.connect_and_survey()
            _, may_begin = preflight(run, chosen)
            _log(run.report.findings)
            if not may_begin:
                raise DeployError("preflight found errors, so nothing was changed")
            runs[key] = run
        return runs[key]


def _current_node(run: Run) -> str:
    return next(node.name for node in run.cluster.nodes if node.host == host.name)


def _command(attempt: Callable[[], bool]) -> FunctionCommand:
    """Return a command that fails the node if `attempt` returns false.

    pyinfra drops a function's result unless it has arguments named `state` and `host`.
    """
    return FunctionCommand(lambda state, host: attempt(), (), {})


@operation()
def _step(run: Run, stage: Stage, step: Step) -> Generator[FunctionCommand, None, None]:
    name = _current_node(run)

    def apply() -> bool:
        already_logged = len(run.report.findings)
        succeeded = run.apply_step(stage, step, [name])
        run.seal_backups([name])  # After each step, since pyinfra tells no operation that it is the last.
        _log([finding for finding in run.report.findings[already_logged:] if name in finding.nodes])
        return succeeded

    if run.has_work(stage, step, name):  # This never raises: an error here would end the run on every node.
        yield _command(apply)


@operation()
def _conclude(run: Run, stages: Sequence[Stage]) -> Generator[FunctionCommand, None, None]:
    """Fail the node if a stage waits for jobs, or a user's own files were at fault. Neither stops the other steps.

    The head's operation also prints the run's notes.
    """
    name = _current_node(run)
    if state.is_executing and name == run.cluster.head.name:
        run.note_limitations(stages)
        for note in run.report.notes:
            logger.info(f"Note: {note}")
    if run.waiting or has_error([finding for finding in run.report.findings if name in finding.nodes]):
        yield _command(lambda: False)


@operation()
def _smoke() -> Generator[FunctionCommand, None, None]:
    if state.is_executing:
        run = _new_run()
        if _current_node(run) == run.cluster.head.name:
            run.connect_and_survey()
            if run.has_head:
                run_smoke(run)
            _log(run.report.findings)
            for job in run.report.smoke.jobs if run.report.smoke else ():
                logger.info(job_line(job).plain)
            if not run.report.ok:
                raise DeployError("the smoke job failed")
    yield from ()


def _log(findings: Sequence[Finding]) -> None:
    for finding in merged(findings):
        logger.warning(describe(finding).plain)
