"""The MPI that a node has, or is to get."""

import re
from dataclasses import dataclass
from shlex import quote

from cluster_setup.distros import Distro
from cluster_setup.engine import Script
from cluster_setup.inventory.settings import Settings
from cluster_setup.resources.resource import fields

_QUESTION = r"""cd "$prefix" 2>/dev/null || { echo "trouble=there is no such directory"; exit; }
for program in mpirun mpicc ompi_info; do
    [ -x bin/$program ] || { echo "trouble=it has no bin/$program"; exit; }
done
said=$(bin/ompi_info --parsable 2>&1) || { echo "trouble=$(echo "$said" | grep -m 1 '[a-z]')"; exit; }
echo "$said" | sed -n 's/^ompi:version:full:/version=/p'
echo components=$(echo "$said" | grep -E '^mca:(pml|btl|mtl):[^:]+:version:"?component' | cut -d : -f 2,3)
echo configured=$(sed -nE 's/^\s*(\w+)\s*=.*/\1/p' etc/openmpi-mca-params.conf 2>/dev/null)
echo "target=$(readlink -f bin/mpirun)"
echo pmix=$(ldd lib*/libmpi.so lib*/openmpi/mca_pmix_*.so 2>/dev/null | awk '$1 ~ /^libpmix\.so/ { print $3 }')"""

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
    return Script(f"prefix={quote(settings.mpi_prefix)}\n{_QUESTION}") if settings.mpi_prefix else None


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
