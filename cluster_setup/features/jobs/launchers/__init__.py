"""Starting one program as many ranks: a file for each launcher, and in node/ the wrapper that every rank runs in."""

from cluster_setup.features.jobs.launchers import deepspeed, horovodrun, mpirun, sbatch, srun, tensorflow, torchrun
from cluster_setup.features.jobs.launchers.job import (
    LISTENING,
    PORTS,
    SOCKETS_ONLY,
    Host,
    Job,
    Launcher,
    Queue,
    free_ports,
    wrapper_files,
    write_files,
)

LAUNCHERS: dict[str, Launcher] = {
    each.LAUNCHER.name: each.LAUNCHER for each in (mpirun, srun, sbatch, torchrun, deepspeed, horovodrun, tensorflow)
}

__all__ = [
    "LAUNCHERS",
    "LISTENING",
    "PORTS",
    "SOCKETS_ONLY",
    "Host",
    "Job",
    "Launcher",
    "Queue",
    "free_ports",
    "wrapper_files",
    "write_files",
]
