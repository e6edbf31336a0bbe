"""What a distribution must tell us."""

from collections.abc import Mapping
from dataclasses import dataclass

from cluster_setup.resources.packages import PackageManager


@dataclass(frozen=True, kw_only=True, eq=False)
class Distro:
    id: str
    oldest: int
    """The first major version that is supported."""
    manager: PackageManager
    packages: Mapping[str, tuple[str, ...]]
    """Packages by purpose."""
    slurm_versions: Mapping[str, str]
    """What each release packages, by VERSION_ID."""
    certificates: str
    sshd_unit: str
    chrony_unit: str
    chrony_conf: str
    chrony_drop_in: str
    nfs_unit: str
    cloud_init_hosts_template: str
    mpirun: str
    mpicc: str
    mpi_parameters: str
