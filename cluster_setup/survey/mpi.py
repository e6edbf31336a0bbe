"""The MPI that a node has, or is to get."""

from dataclasses import dataclass

from cluster_setup.distros import Distro
from cluster_setup.engine import Script
from cluster_setup.inventory.settings import Settings


@dataclass(frozen=True)
class Mpi:
    prefix: str
    mpirun: str
    mpicc: str


def question(settings: Settings) -> Script | None:
    return None


def read(answer: str, settings: Settings, distro: Distro) -> Mpi:
    return Mpi(distro.mpi_prefix, distro.mpirun, distro.mpicc)
