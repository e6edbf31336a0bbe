"""The task prolog, which gives each Slurm task the variables of its own node, and of its job's devices there."""

from collections.abc import Iterator

from cluster_setup.accelerators import Stack
from cluster_setup.resources.file import File, text_of
from cluster_setup.resources.resource import Deferred, Resource
from cluster_setup.stages import fabric
from cluster_setup.stages.mpi import network_variables
from cluster_setup.stages.slurm_conf import TASK_PROLOG
from cluster_setup.stages.stage import View

_ALLOCATED = r"""    scontrol --details show job "$SLURM_JOB_ID" |
        sed -nE 's/^ *Nodes=(\S+) .* GRES=(.*,)?{gres}[^(,]*\(IDX:([0-9,-]+)\).*/\1 \3/p' |
        while read -r nodes indexes; do
            scontrol show hostnames "$nodes" | grep -qxF "$SLURMD_NODENAME" || continue
            scontrol show hostnames "i[$indexes]" | tr -d i | paste -sd ,
        done"""


def _visible_devices(stack: Stack) -> Iterator[str]:
    """Slurm does this itself only for the GRES `gpu`."""
    accelerator = stack.accelerator
    yield "allocated() {"
    yield _ALLOCATED.format(gres=accelerator.gres)
    yield "}"
    yield "# A cgroup leaves the step just its own devices. Without one, the controller knows those of the job."
    yield "index=0 usable=0 visible="
    yield f"for file in {' '.join(device.file for device in stack.devices)}; do"
    number = "$usable" if accelerator.renumbers_when_confined else "$index"
    yield f"    if [ -r $file ]; then visible=${{visible:+$visible,}}{number} usable=$((usable + 1)); fi"
    yield "    index=$((index + 1))"
    yield "done"
    yield "[ $usable != $index ] || visible=$(allocated)"
    yield f'echo "export {accelerator.visible_variable}=${{visible:--1}}"'


def task_prolog(view: View) -> Iterator[Resource]:
    """A task inherits the variables of the node that it was submitted on, whose interface may have another name."""
    stack = view.facts.stack
    if view.facts.interface is None or stack.trouble:
        yield Deferred(f"write {TASK_PROLOG}", after="accelerator" if stack.trouble else "packages")
        return
    lines = [
        f'case "${{{name}#=}}" in "" | "$CLUSTER_SETUP_INTERFACE") echo "export {name}={value}" ;; esac'
        for name, value in network_variables(view.facts.interface, view.accelerator).items()
    ]
    lines += fabric.setting(view, "echo export")
    if stack.devices and stack.accelerator.gres != "gpu":
        lines += _visible_devices(stack)
    text = text_of("# Pins this node's interface and ports, unless the job has chosen its own.", *lines)
    # The first node with RDMA ports gives the others variables to correct.
    yield File(TASK_PROLOG, f"#!/bin/sh\n{text}", mode=0o755, membership=view.facts.slurm_conf == "ours")
