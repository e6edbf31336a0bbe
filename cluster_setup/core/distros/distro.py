"""What a distribution must tell us."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cluster_setup.core.resources.packages import PackageManager


@dataclass(frozen=True, kw_only=True, eq=False)
class Distro:
    id: str
    title: str
    oldest: int
    """The first major version that is supported."""
    manager: PackageManager
    packages: Mapping[str, tuple[str, ...]]
    """Packages by purpose. For a container runtime, "PURPOSE RELEASE" goes before "PURPOSE"."""
    kernel_headers: str
    """With `{}` for the kernel's release."""
    slurm_versions: Mapping[str, str] = field(default_factory=dict)
    """What each release packages, by VERSION_ID."""
    slurm_advice: str = ""
    """Where to get Slurm, if the distribution has none."""
    certificates: str
    old_systemd: bool = False
    sshd_unit: str
    chrony_unit: str
    chrony_conf: str
    chrony_drop_in: str
    nfs_unit: str
    mariadb_client: str
    cloud_init_hosts_template: str
    mpi_prefix: str = "/usr"
    mpi_suffix: str = ""
    """What tells Open MPI's programs from MPICH's."""
    mpi_parameters: str

    @property
    def mpirun(self) -> str:
        return f"{self.mpi_prefix}/bin/mpirun{self.mpi_suffix}"

    @property
    def mpicc(self) -> str:
        return f"{self.mpi_prefix}/bin/mpicc{self.mpi_suffix}"
