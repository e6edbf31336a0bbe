"""Checks of what only NVIDIA's GPUs have: NVSwitches, GPUDirect RDMA, and Xid errors."""

from collections.abc import Iterator
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Check, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.resources.service import state_script
from cluster_setup.core.shell import keep_going, lines, sh, sh_file, words
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey import Survey
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.check_devices import working_stacks
from cluster_setup.features.accelerators.context import accelerator_context
from cluster_setup.features.accelerators.survey import TOOLS_PATH
from cluster_setup.features.accelerators.vendors import NVIDIA, nvidia_smi, nvswitch, xid
from cluster_setup.features.accelerators.vendors.nvidia_modules import IS_OPEN, OPEN_ADVICE
from cluster_setup.features.accelerators.vendors.nvidia_smi import Gpu
from cluster_setup.features.accelerators.vendors.nvswitch import FABRIC_MANAGER
from cluster_setup.features.daemons.explain import explain_unit, then_restart
from cluster_setup.features.daemons.hooks import Daemon
from cluster_setup.features.rdma import selection

_RECOVERY = "gpu_recovery_action"
_REGISTRATION = ("fabric.state", "fabric.status")
_STATES = ("Not Started", "In Progress", "Completed")  # A GPU that does not register, as before Hopper, has none.


def _query(*names: str) -> Script:
    """Return a query for fields that an older driver refuses. It then has no rows."""
    return Script(lines(TOOLS_PATH, nvidia_smi.query("index", *names)), 30)


def _nvswitches(run: CheckRun, stacks: dict[str, Stack]) -> Iterator[Symptom]:
    """Check that Fabric Manager runs, and that every GPU has registered with it."""
    contexts = {node: accelerator_context(NodeContext.of(run.survey, node)) for node in stacks}
    switched = {
        node: context.nvswitch_bridge and "fabric-manager" in context.stack.versions
        for node, context in contexts.items()
        if nvswitch.has_switch(context) and not nvswitch.version_mismatch(context.stack)
    }
    scripts = [Script(keep_going(state_script(FABRIC_MANAGER)), 10), _query(*_REGISTRATION)]
    for node, (unit, gpus) in run.ask_many(lambda _: scripts, switched).items():
        with run.reading(node):
            if "ActiveState=" in unit.stdout:
                yield from _fabric_manager(run, node, unit.stdout, nvidia_smi.gpus(gpus.stdout), bridged=switched[node])


def _fabric_manager(run: CheckRun, node: str, state: str, rows: list[Gpu], bridged: bool) -> Iterator[Symptom]:
    states = {row["index"]: ", ".join(row.get(name, "N/A") for name in _REGISTRATION) for row in rows}
    known = {id: said for id, said in states.items() if said.startswith(_STATES)}
    waiting = {id: said for id, said in known.items() if said != "Completed, Success"}
    if known and not waiting and fields(state).get("LoadState") == "not-found":
        return  # It runs elsewhere, such as in a container.
    if down := explain_unit(run, Daemon(node, FABRIC_MANAGER), state):
        yield _blame_bridge(run, down) if bridged else down
    elif waiting:
        cause = f"GPU {', '.join(waiting)} has not joined the NVSwitches, so CUDA does not start"
        evidence = "\n".join(f"GPU {id}: {said}" for id, said in waiting.items())
        advice = "See /var/log/fabricmanager.log. If it has not just started, end the GPUs' work and reboot the node."
        yield Symptom("nvswitch-unready", (node,), cause, evidence, advice, is_cause=True)


def _blame_bridge(run: CheckRun, down: Symptom) -> Symptom:
    """Return the symptom blamed on all that Fabric Manager lacks to reach the switches through their bridge."""
    paths = {nvswitch.NVLSM: "nvlsm"} | {f"/sys/module/{name}": name for name in nvswitch.BRIDGE_MODULES}
    script = sh(
        'for path in {paths}; do [ -e "$path" ] || echo "$path"; done; command -v ibstat >/dev/null || echo ibstat',
        paths=list(paths),
    )
    lacking = [paths.get(word, word) for word in run.on(down.nodes[0], script).stdout.split()]
    if not lacking:
        return down
    found = replace(down, cause=f"{FABRIC_MANAGER} cannot reach the NVSwitches without {', '.join(lacking)}")
    if set(lacking) - set(nvswitch.BRIDGE_MODULES):
        advice = f"Install {' and '.join(nvswitch.BRIDGE_PACKAGES)}, and provision. {nvswitch.NVLSM_ADVICE}"
        return replace(found, advice=advice, commands=(), is_cause=True)
    advice = "`provision` has them loaded at boot. On Ubuntu they may be in this kernel's linux-modules-extra."
    command = then_restart(words("modprobe", "--all", lacking), FABRIC_MANAGER)
    return replace(found, advice=advice, commands=(command,), is_cause=True)


def _gpu_direct(run: CheckRun, stacks: dict[str, Stack]) -> Iterator[Symptom]:
    """Warn where the RDMA cards cannot reach the GPUs' memory. NCCL then silently copies through the host's."""
    nodes = [
        node
        for node, stack in stacks.items()
        if any(not port.software for port in selection.ports(run.survey, node))
        and any("GeForce" not in device.name for device in stack.devices)  # Those have no GPUDirect RDMA.
    ]
    script = Script(sh_file(__name__, "gpu_direct.sh", is_open=IS_OPEN), 10)
    for node, outcome in run.ask(script, nodes if len(nodes) > 1 else ()).items():
        has = fields(outcome.stdout)
        if not outcome.ok or "peermem" in has or {"open", "dma_buf"} <= has.keys():
            continue
        cause = "nvidia-peermem is not loaded, so traffic between nodes is copied through the host's memory"
        why = "the kernel lacks it for RDMA" if "open" in has else "NVIDIA's closed modules are loaded"
        symptom = Symptom("nvidia-peermem-missing", (node,), cause, f"DMA-BUF cannot serve instead: {why}")
        if "peer_interface" in has:
            load = sh("modprobe nvidia-peermem && echo nvidia-peermem >/etc/modules-load.d/nvidia-peermem.conf")
            advice = "If it does not load, reinstall the NVIDIA driver, which must be built after the cards' OFED."
            symptom = replace(symptom, advice=advice, commands=(load,))
        elif "dma_buf" in has:
            symptom = replace(symptom, advice=f"This kernel cannot load it. {OPEN_ADVICE}")
        else:
            symptom = replace(symptom, advice="This kernel cannot load it. Install NVIDIA's OFED, then the GPU driver.")
        yield replace(symptom, severity="warning")


def _xid_errors(run: CheckRun, stacks: dict[str, Stack]) -> Observations:
    """Report this boot's Xid errors. The log outlasts a reset, so only the GPU's present state makes one an error."""
    for node, (log, recovery) in run.ask_many(lambda _: [Script(xid.READ_LOG, 20), _query(_RECOVERY)], stacks).items():
        stack = stacks[node]
        ids = {device.sysfs.rpartition("/")[2].partition(".")[0]: str(device.id) for device in stack.devices}
        by_gpu: dict[str, list[xid.Xid]] = {}
        for error in xid.hardware_errors(log.stdout):
            # A container also reads of its host's other GPUs. Elsewhere, an unlisted one is a lost one.
            if error.slot in ids or not (ids and run.facts[node].container):
                by_gpu.setdefault(ids.get(error.slot, f"at {error.slot}"), []).append(error)
        reported = {str(device.id) for device in stack.devices if device.health == "error"}
        actions = {row["index"]: row.get(_RECOVERY, "") for row in nvidia_smi.gpus(recovery.stdout)}
        due = {id: action for id, action in actions.items() if id not in reported and _is_action(action)}
        for gpu in dict.fromkeys([*by_gpu, *due]):
            yield _xid_symptom(node, gpu, by_gpu.get(gpu, []), due.get(gpu))
        if not log.ok:
            yield Skipped([node], "the kernel's log, with its Xid errors, cannot be read")


def _is_action(said: str) -> bool:
    return any(word in said.lower() for word in ("reset", "reboot", "drain"))


def _xid_symptom(node: str, gpu: str, errors: list[xid.Xid], action: str | None) -> Symptom:
    evidence = "\n".join(f"{error.times} x {error.last_line}" for error in errors[:4])
    logged = f"has logged Xid {errors[0].number}: {xid.MEANINGS[errors[0].number]}" if errors else ""
    service = "If it recurs, send the output of nvidia-bug-report.sh to the machine's vendor."
    if action is None:
        advice = f"Unless the GPU has been reset since, reset it. Only a reboot clears the log. {service}"
        return Symptom("nvidia-xid", (node,), f"GPU {gpu} {logged}", evidence, advice, severity="warning")
    cause = f"GPU {gpu} {logged}; its driver asks" if errors else f"the driver of GPU {gpu} asks"
    how = "reboot the node" if "reboot" in action.lower() else f"run `nvidia-smi --id={gpu} --gpu-reset`"
    advice = f"End the work on the GPU, and {how}. {service}"
    return Symptom("nvidia-xid", (node,), f"{cause} for the recovery action {action}", evidence, advice, is_cause=True)


def _check(run: CheckRun) -> Observations:
    stacks = {node: stack for node in run.nodes if (stack := run.facts[node][Stack]).has(NVIDIA)}
    working = {node: stack for node, stack in working_stacks(run).items() if node in stacks}
    yield Skipped(set(run.nodes) - set(stacks), "the node has no NVIDIA GPU")
    yield from _nvswitches(run, working)
    yield from _gpu_direct(run, working)
    yield from _xid_errors(run, stacks)
    yield Skipped(stacks.keys() - working.keys(), "the node's GPUs cannot be used")


def _applies(survey: Survey) -> bool:
    return any(facts[Stack].has(NVIDIA) for facts in survey.facts.values())


CHECK = Check(
    "nvidia",
    _check,
    needs=("devices",),
    stages=("accelerator",),
    applies=_applies,
    order=145,
    blocks_training=True,
    supersedes=("nvidia-fabricmanager-missing",),
)
