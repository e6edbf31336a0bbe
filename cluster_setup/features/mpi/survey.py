"""The MPI that a node has, or is to get."""

import re
from dataclasses import dataclass

from cluster_setup.core.distros import Distro
from cluster_setup.core.inventory.settings import Settings
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import keep_going, sh_file

_RDMA_COMPONENTS = ("pml:ucx", "btl:openib", "mtl:ofi")
"""The best first."""


@dataclass(frozen=True)
class Mpi:
    prefix: str
    mpirun: str
    mpicc: str
    parameters: str
    """Its file of MCA parameters."""
    theirs: bool = False
    """Whether it is that of `mpi_prefix`. Only then is it examined: a distribution's may be yet to come."""
    trouble: str = ""
    version: str = ""
    target: str = ""
    """Where the link `mpirun` leads."""
    configured: frozenset[str] = frozenset()
    """The parameters that the site has set in its file. A variable of ours would override them, or clash."""
    rdma: str | None = _RDMA_COMPONENTS[0]
    """The component by which it can use InfiniBand and RoCE."""
    speaks_pmix: bool = True
    """Whether srun can start its ranks. That is certain only if it loads the system's PMIx, as Slurm does."""


def question(settings: Settings) -> Script | None:
    return Script(keep_going(sh_file(__name__, "mpi.sh", prefix=settings.mpi_prefix))) if settings.mpi_prefix else None


def read(answer: str, settings: Settings, distro: Distro) -> Mpi:
    if not (prefix := settings.mpi_prefix):
        return Mpi(distro.mpi_prefix, distro.mpirun, distro.mpicc, distro.mpi_parameters)
    said = fields(answer)
    version, components = said.get("version", ""), said.get("components", "").split()
    return Mpi(
        prefix,
        f"{prefix}/bin/mpirun",
        f"{prefix}/bin/mpicc",
        f"{prefix}/etc/openmpi-mca-params.conf",
        theirs=True,
        trouble="" if version else said.get("trouble") or "its ompi_info tells no version",
        version=version,
        target=said.get("target", ""),
        configured=frozenset(said.get("configured", "").split()),
        rdma=next((each for each in _RDMA_COMPONENTS if each in components), None),
        speaks_pmix=bool(re.match(r"(/usr)?/lib(64)?/", said.get("pmix", ""))),
    )
