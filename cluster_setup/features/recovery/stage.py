"""Install py-spy, the socket on which a job asks for a node's health check, and the head's service for lost nodes."""

from collections.abc import Iterator
from importlib.resources import files

from cluster_setup.client.watcher.allocation import HEALTH_SOCKET
from cluster_setup.client.watcher.spy import PY_SPY
from cluster_setup.client.watcher.watcher import PROGRAM
from cluster_setup.core.names import fold
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.resources.service import RELOAD_UNITS, UNITS, Service, service, stopped, unit_file
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Survey
from cluster_setup.features.recovery import py_spy
from cluster_setup.features.slurm.resources import HEALTH_CHECK, HEALTH_DRAIN_PREFIX, LOST_REASON
from cluster_setup.features.slurm.settings import SlurmSettings, uses_slurm
from cluster_setup.features.user_tools.settings import has_user_tools

_HEALTH_UNIT = "cluster-setup-health"
_RECOVERY = "cluster-setup-recovery"
_RECOVER = "/etc/cluster-setup/recover-nodes"
_LENIENT = "SHARES_MAY_BE_FULL=yes"


def _py_spy(context: NodeContext) -> Iterator[Resource]:
    wanted = has_user_tools(context.cluster) and context.computes
    if py_spy.fits(context.facts) or not wanted:  # Otherwise keep what another controller has installed.
        version = py_spy.VERSION if wanted else None
        yield py_spy.PySpy(PY_SPY, version, address=context.facts.address, network=context.network)


def stop_health_socket() -> Iterator[Resource]:
    yield stopped(f"{_HEALTH_UNIT}.socket")


def _health_socket(context: NodeContext) -> Iterator[Resource]:
    """Let any user have the health check run. It reads nothing from them, and drains only on its own evidence."""
    socket, template = f"{UNITS}/{_HEALTH_UNIT}.socket", f"{UNITS}/{_HEALTH_UNIT}@.service"
    if not (_resumes_jobs(context) and context.computes):
        yield from (*stop_health_socket(), File(socket, None), File(template, None, then=RELOAD_UNITS))
        return
    title = ("[Unit]", "Description=A job's request for this node's health check")
    run = (
        # One at a time: checks that wait for each other would run out of time, and drain the node.
        f"ExecStart=-/usr/bin/flock --close /run/{_HEALTH_UNIT}.lock {HEALTH_CHECK}",
        "UMask=0077",
        f"Environment={_LENIENT}",
        "StandardOutput=socket",
        "StandardError=journal",
    )
    listen = (f"ListenStream={HEALTH_SOCKET}", "Accept=yes", "MaxConnections=8", "TriggerLimitBurst=0")
    yield File(template, text_of(*title, "[Service]", *run), then=RELOAD_UNITS)
    yield unit_file(f"{_HEALTH_UNIT}.socket", "sockets.target", *title, "[Socket]", *listen)
    yield Service(f"{_HEALTH_UNIT}.socket")


def _recovery(context: NodeContext) -> Iterator[Resource]:
    unit = f"{UNITS}/{_RECOVERY}.service"
    if not (_resumes_jobs(context) and context.is_head):
        yield from (stopped(_RECOVERY), File(_RECOVER, None), File(unit, None, then=RELOAD_UNITS))
        return
    # A node must not be returned with a fault for which Slurm's periodic check would drain it again.
    check = HEALTH_CHECK if context.settings[SlurmSettings].health_check else f"{_LENIENT} {HEALTH_CHECK}"
    values = sh(
        "MARK={mark} LOST={lost} CHECK={check} TOOL={tool}",
        mark=HEALTH_DRAIN_PREFIX,
        lost=LOST_REASON,
        check=check,
        tool=PROGRAM,
    )
    program = files(__package__).joinpath("node/recover-nodes").read_text()
    yield File(_RECOVER, f"#!/bin/bash\n{text_of(values)}{program}", mode=0o755)
    title = ("[Unit]", "Description=Takes lost nodes out of Slurm, and returns them", "After=slurmctld.service")
    run = ("[Service]", f"ExecStart={_RECOVER}", "Restart=always", "RestartSec=10")
    yield unit_file(f"{_RECOVERY}.service", "multi-user.target", *title, *run)
    yield from service(_RECOVERY, [_RECOVER, unit], sh("true"), context.distro.old_systemd)


def _resumes_jobs(context: NodeContext) -> bool:
    return has_user_tools(context.cluster) and uses_slurm(context.cluster)


def _without_py_spy(survey: Survey) -> Iterator[str]:
    lacking = [node.name for node, facts in survey.present if survey.cluster.computes(node) and not py_spy.fits(facts)]
    if lacking and has_user_tools(survey.cluster):
        yield (
            f"This machine's py-spy does not run on {fold(lacking)}, so a hung job there may be reported without its "
            "rank and line. Add py-spy to the `packages` of each environment."
        )


STAGE = Stage("recovery", (_py_spy, _health_socket, _recovery), limitations=_without_py_spy)
