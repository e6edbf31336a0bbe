"""The MPI that a node has, or is to get."""

import re
from dataclasses import dataclass

from cluster_setup.core.distros import Distro
from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.paths import HOSTFILE
from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import keep_going, sh_file, words
from cluster_setup.core.survey.questions import Answers, Questions
from cluster_setup.features.mpi.settings import MpiSettings

_RDMA_COMPONENTS = ("pml:ucx", "btl:openib", "mtl:ofi")
"""Open MPI's components that can use RDMA, the best first."""


@dataclass(frozen=True)
class Mpi:
    prefix: str
    mpirun: str
    mpicc: str
    parameters: str
    """Its file of MCA parameters."""
    from_site: bool = False
    """Whether it is the site's own, in `mpi_prefix`. Only that is examined: a distribution's may come later."""
    trouble: str = ""
    """Why it does not work, if it does not."""
    version: str = ""
    target: str = ""
    """Where the link `mpirun` leads."""
    configured: frozenset[str] = frozenset()
    """The parameters that the site has set in its file. A variable of ours would override them, or clash."""
    rdma: str | None = _RDMA_COMPONENTS[0]
    """The component by which it can use InfiniBand and RoCE."""
    speaks_pmix: bool = True
    """Whether srun can start its ranks. That is certain only if it loads the system's PMIx, as Slurm does."""


def _scripts(cluster: Cluster, node: Node) -> dict[str, Script]:
    prefix = cluster.settings[MpiSettings].mpi_prefix
    return {"mpi": Script(keep_going(sh_file(__name__, "mpi.sh", prefix=prefix)))} if prefix else {}


def read(answer: str, prefix: str | None, distro: Distro) -> Mpi:
    """Parse the output of mpi.sh. Without a `prefix`, describe the distribution's Open MPI."""
    if not prefix:
        return Mpi(distro.mpi_prefix, distro.mpirun, distro.mpicc, distro.mpi_parameters)
    values = fields(answer)
    version, components = values.get("version", ""), values.get("components", "").split()
    return Mpi(
        prefix,
        f"{prefix}/bin/mpirun",
        f"{prefix}/bin/mpicc",
        f"{prefix}/etc/openmpi-mca-params.conf",
        from_site=True,
        trouble="" if version else values.get("trouble") or "ompi_info prints no version",
        version=version,
        target=values.get("target", ""),
        configured=frozenset(values.get("configured", "").split()),
        rdma=next((name for name in _RDMA_COMPONENTS if name in components), None),
        speaks_pmix=bool(re.match(r"(/usr)?/lib(64)?/", values.get("pmix", ""))),
    )


def _read(answers: Answers) -> Mpi:
    text = answers.outcomes.get("mpi", Outcome(0)).stdout
    return read(text, answers.cluster.settings[MpiSettings].mpi_prefix, answers.facts.distro)


QUESTIONS = Questions(read=_read, scripts=_scripts, records=lambda cluster: {HOSTFILE: Script(words("cat", HOSTFILE))})
