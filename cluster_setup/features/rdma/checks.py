"""Check that jobs' InfiniBand and RoCE ports are up, as fast as the other nodes', and open to the job user."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import sh
from cluster_setup.core.survey import Survey
from cluster_setup.core.text import excerpt
from cluster_setup.features.rdma import selection
from cluster_setup.features.rdma.preparation import unknown_ports
from cluster_setup.features.rdma.settings import RdmaNodeSettings, RdmaSettings
from cluster_setup.features.rdma.survey import Port

_CABLE_ADVICE = "Look at that port's cable, its transceiver and its switch port."
_LEAVE_OUT_ADVICE = (
    "If the port is not meant for jobs, list the right ones in this host's `rdma_ports`, or give [] for none."
)


def _ports(run: CheckRun) -> Observations:
    chosen = {node: ports for node in run.nodes if (ports := selection.ports(run.survey, node))}
    yield Skipped(set(run.nodes) - set(chosen), "the node has no InfiniBand or RoCE port for jobs")
    yield from (replace(Symptom.of(finding), is_cause=True) for finding in unknown_ports(run.survey))
    for node in run.computing:
        yield from (_down(node, port) for port in chosen.get(node, ()) if not port.active)
        if node not in chosen and selection.is_automatic(run.cluster.by_name[node]):
            yield from _unmanaged_subnet(node, selection.visible(run.facts[node]))
    active = {node: [port for port in chosen.get(node, ()) if port.active] for node in run.computing}
    yield from _slow(active)
    yield from _unopenable_devices(run, {node: active[node] for node in run.with_job_user if active.get(node)})


def _down(node: str, port: Port) -> Symptom:
    cause, advice = f"the node's {port.kind} port {port.name} is down", _CABLE_ADVICE
    if port.state in ("INIT", "ARMED"):
        cause = f"the node's {port.kind} port {port.name} has a link, but no subnet manager has brought it up"
        advice = "Start the subnet manager: the switch's own, or opensm on one node."
    elif port.interface:
        advice = f"See that {port.interface} is up and has its address. {_CABLE_ADVICE}"
    return Symptom("rdma-port-down", (node,), cause, str(port), f"{advice} {_LEAVE_OUT_ADVICE}", is_cause=True)


def _unmanaged_subnet(node: str, ports: selection.Ports) -> Iterator[Symptom]:
    """Warn of each port that waits for a subnet manager.

    Without one no node has an active port, so comparing the nodes would not reveal the fault.
    """
    for port in ports:
        if port.state == "INIT":
            yield replace(_down(node, port), severity="warning")


def _slow(active: Mapping[str, list[Port]]) -> Iterator[Symptom]:
    """Warn of each port that is slower than its counterparts on most nodes.

    Names differ among nodes, and rates among a node's ports. So the nodes' fastest ports are compared, then their
    second fastest, and so on.
    """
    for kind in ("InfiniBand", "RoCE"):
        ranked = {
            node: sorted((port for port in ports if port.kind == kind), key=lambda port: -port.gigabits)
            for node, ports in active.items()
        }
        for rank in range(max(map(len, ranked.values()), default=0)):
            peers = {node: ports[rank] for node, ports in ranked.items() if rank < len(ports)}
            votes = Counter(port.gigabits for port in peers.values())
            _, usual = max((count, rate) for rate, count in votes.items())
            good = next(node for node, port in peers.items() if port.gigabits == usual)
            for node, port in peers.items():
                if port.gigabits < usual:
                    cause = f"the node's port {port.name} runs at {port.gigabits:g} Gb/s, where {usual:g} is usual"
                    advice = f"An all-reduce is as slow as its slowest link. {_CABLE_ADVICE}"
                    evidence = f"on {good}: {peers[good]}"
                    yield Symptom("rdma-port-slow", (node,), cause, evidence, advice, is_cause=True, severity="warning")


def _unopenable_devices(run: CheckRun, active: Mapping[str, list[Port]]) -> Iterator[Symptom]:
    """Yield a symptom for each node on which the job user cannot open an active port's device.

    The library for its card may be missing, or the device file may be closed to the user.
    """

    def script(node: str) -> Script:
        text = sh(
            """command -v ibv_devinfo >/dev/null || exit 0
            for device in {devices}; do ibv_devinfo -d "$device" >/dev/null || { echo "$device"; exit; }; done""",
            devices=list(dict.fromkeys(port.device for port in active[node])),
        )
        return Script(text, 10, run.user)

    for node, outcome in run.ask(script, active).items():
        if device := outcome.stdout.strip():
            advice = (
                "See that all may read and write /dev/infiniband/uverbs*, and that libibverbs has the card's driver."
            )
            cause = f"{run.user} cannot open the RDMA device {device}"
            yield Symptom("rdma-device-closed", (node,), cause, excerpt(outcome.stderr, 4), advice)


def _applies(survey: Survey) -> bool:
    expected = any(
        node.settings[RdmaNodeSettings].rdma_ports or selection.visible(facts) for node, facts in survey.present
    )
    return survey.settings[RdmaSettings].rdma and expected


CHECK = Check(
    "fabric",
    _ports,
    needs=("accounts",),
    stages=("packages",),
    applies=_applies,
    order=120,
    blocks_training=True,
    supersedes=("rdma-port-missing",),
)
DIAGNOSIS = Diagnosis((CHECK,))
