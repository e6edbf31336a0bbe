"""A user's own pyinfra deploy, run as the `pyinfra` command would run it.

It gets a pyinfra `State` of its own, and so connections of its own.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from types import CodeType

import pyinfra
from pyinfra.api.connect import connect_all, disconnect_all
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operations import run_ops
from pyinfra.api.state import State, StateStage
from pyinfra.context import ctx_config, ctx_inventory, ctx_state
from pyinfra_cli.exceptions import UnexpectedExternalError

from cluster_setup.commands.driver.run import Run
from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.inventory.python_file import describe
from cluster_setup.core.remote import NodeError, patches
from cluster_setup.core.remote.fleet import new_state
from cluster_setup.core.results import Change, Finding
from cluster_setup.core.text import excerpt


def check(file: Path) -> CodeType:
    """Compile the deploy file. Raise UsageError if it cannot be read or is not valid Python."""
    try:
        return compile(file.read_bytes(), str(file), "exec")
    except SyntaxError as error:
        raise UsageError(f"{file}: line {error.lineno}: {error.msg}") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"{file}: {error}") from None


def preflight_findings(run: Run) -> Iterator[Finding]:
    """Yield a finding for each node whose login prints text. pyinfra would take that for a part of every fact."""
    for name in run.nodes:
        if name in run.in_limit and (text := run.fleet[name].stray_text):
            yield Finding(
                id="noisy-shell-rc",
                nodes=(name,),
                cause="the login prints text even when not interactive, which corrupts a deploy's facts and files",
                evidence=excerpt(text, 5),
                fix="Leave out --deploy, or silence the line that `cluster-setup verify` names.",
            )


def run(run: Run, source: InventorySource, file: Path, dry_run: bool) -> None:
    """Run the deploy on the nodes being provisioned, and add its changes and failures to the run."""
    inventory, _ = source.read()
    state = new_state(inventory, check_for_changes=dry_run)
    state.cwd = str(file.absolute().parent)
    hosts = {name: inventory.get_host(run.cluster.by_name[name].host) for name in run.nodes if name in run.in_limit}
    state.limit_hosts = list(hosts.values())
    for name, host in hosts.items():
        if run.survey.facts[name].login != "root" and host.data.get("_sudo") is None:
            host.data._sudo = True

    deploy_error = ""
    with _pyinfra_command_context(state) as log:
        try:
            _execute(state, file, dry_run)
        except UnexpectedExternalError as error:
            deploy_error = describe(error.exception, str(file), file.read_bytes())
        except PyinfraError as error:
            deploy_error = "" if state.failed_hosts else describe(error, str(file), file.read_bytes())

    run.report.changes += [
        Change(name, "deploy", ", ".join(state.get_op_meta(operation).names))
        for operation in ([] if deploy_error else state.get_op_order())
        for name, host in hosts.items()
        if (data := state.ops[host].get(operation))
        and (data.operation_meta.will_change if dry_run else data.operation_meta.executed)
    ]
    failed = [name for name, host in hosts.items() if deploy_error or host in state.failed_hosts]
    fix = f"Correct {file}, then provision again."
    evidence = deploy_error or excerpt(log.getvalue())
    run.mark_failed(
        {name: NodeError(f"the deploy {file} failed", evidence, fix, id="deploy-failed") for name in failed}
    )


def _execute(state: State, file: Path, dry_run: bool) -> None:
    try:
        state.set_stage(StateStage.Connect)
        connect_all(state)
        state.set_stage(StateStage.Prepare)
        patches.load_deploy(state, check(file))
        if not dry_run:
            state.set_stage(StateStage.Execute)
            run_ops(state)
    finally:
        state.set_stage(StateStage.Disconnect)
        disconnect_all(state)


@contextmanager
def _pyinfra_command_context(state: State) -> Iterator[StringIO]:
    """Set up the globals that deploy files use, and collect pyinfra's warnings and errors."""
    log = StringIO()
    handler = logging.StreamHandler(log)
    pyinfra.logger.addHandler(handler)
    search_path, sys.path = sys.path, [str(state.cwd), *sys.path]
    with (
        patches.cli_mode(),
        ctx_state.use(state),
        ctx_config.use(state.config),
        ctx_inventory.use(state.inventory),
        redirect_stdout(sys.stderr),
    ):
        try:
            yield log
        finally:
            sys.path = search_path
            pyinfra.logger.removeHandler(handler)
