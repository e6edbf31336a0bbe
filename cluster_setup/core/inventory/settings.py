"""Every setting, with its type, default and meaning. docs/settings.md is generated from this file."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from cluster_setup.core.inventory.ranges import MAX_MENTIONS, count, expand_all
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.inventory.values import (
    ANY_CASE,
    NOT_BOOLEAN,
    ONE_OR_MORE,
    AccountId,
    AccountName,
    Address,
    Argument,
    ControllerFile,
    ControllerPath,
    HostName,
    Line,
    Lines,
    Model,
    Name,
    Network,
    NodePath,
    NodeRanges,
    PackageName,
    Sha256,
    Url,
    controller_file,
    controller_files,
    matching,
    web_url,
)
from cluster_setup.features.accelerators.vendor_files import VendorFiles
from cluster_setup.features.conda.settings import CondaEnv
from cluster_setup.features.containers.settings import ImageEntry, ImageName
from cluster_setup.features.scow.settings import Scow

PINNED_MINICONDA = "miniconda"
VIA_CONTROLLER = "controller"


def _password_variable(name: str) -> str:
    # The message leaves out the name, which may be the password itself, put here by mistake.
    password = os.environ.get(name, "")
    if not password or "\n" in password:
        raise ValueError("expected the name of an environment variable that is set to the password, on one line")
    return name


def _certificates(path: ControllerFile) -> ControllerFile:
    if b"-----BEGIN CERTIFICATE-----" not in path.read_bytes():
        raise ValueError(f"{path} holds no certificate in PEM format")
    return path


def _packages_or_files(entries: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    found: list[str] = []
    for entry in entries:
        paths = controller_files(entry, info) if entry.endswith(".rpm") else []
        for name in [path.name for path in paths] or [entry]:
            if not re.fullmatch(r"(?a)\w[\w.+~-]*(?<!\.src\.rpm)", name):
                raise ValueError(f"{name} is neither a package's name nor that of a binary rpm file")
        found += map(str, paths) if paths else [entry]
    packages = [Path(each).name.rsplit("-", 2)[0] for each in found if each.endswith(".rpm")]
    if twice := [name for name in packages if packages.count(name) > 1]:
        raise ValueError(f"more than one file is the package {twice[0]}")
    return tuple(found)


def _bare_names(users: Any) -> Any:
    if isinstance(users, list | tuple) and all(isinstance(name, str) for name in users):
        users = dict.fromkeys(users)
    return {name: {} if user is None else user for name, user in users.items()} if isinstance(users, dict) else users


def _proxy(value: str) -> str:
    return VIA_CONTROLLER if value.lower() == VIA_CONTROLLER else web_url(value)


def _file_or_url(source: str, info: ValidationInfo) -> str:
    return web_url(source) if "://" in source else str(controller_file(source, info))


RdmaPort = Annotated[str, matching(r"(?a)[A-Za-z][\w.-]*(:\d+)?", "a device, with its port if need be: mlx5_0:1")]
MountOptions = Annotated[str, matching(r"(?a)[\w.:=,-]*", "comma-separated mount options, such as vers=4.2,nconnect=4")]
PasswordHash = Annotated[str, matching(r"(?a)\$\w+\$[\w./$=,+-]+", "a hash from `openssl passwd -6`")]
PublicKey = Annotated[Line, matching(r"(.* )?(ssh|ecdsa|sk)-\S+ AAAA\S+( .*)?", "a public key: ssh-ed25519 AAAA...")]


class User(Model):
    uid: AccountId | None = None
    """The user's number on every node. Unset: that of an existing account, else the first free one from 2000."""
    gid: AccountId | None = None
    """The number of the primary group. Unset: that of an existing account, else the same as `uid`."""
    groups: tuple[AccountName, ...] = ()
    """Further groups, created where missing. Other memberships are kept."""
    home: NodePath | None = None
    """The home of a new account. Unset: `/home/<name>`."""
    shell: NodePath = "/bin/bash"
    """The shell of a new account."""
    ssh_keys: tuple[PublicKey, ...] = ()
    """Public keys from outside the cluster that may log in as this user."""


class Share(Model):
    server: HostName | None = "head"
    """A node, `head`, or an outside server's address or dotted name. `None`: it is shared already, so only test it."""
    export: NodePath | None = None
    """The directory on the server. Unset: the same path as on the nodes."""
    root_squash: bool = False
    """Whether root on the clients is mapped to `nobody`."""
    read_only: bool = False
    """Whether the clients may only read."""
    options: MountOptions = ""
    """Further mount options."""


class Partition(Model):
    nodes: NodeRanges = ()
    """Names or ranges. Unset: every compute node."""
    default: bool = False
    """Whether jobs go here unless they say otherwise. Unset everywhere: the first partition."""
    max_time: Annotated[
        str,
        matching(r"(?ai)INFINITE|UNLIMITED|(\d+-)?\d+(:\d+){0,2}", "a Slurm time, such as 90, 12:00:00 or 2-00:00:00"),
    ] = "INFINITE"
    """The longest a job may run, such as `2-00:00:00`."""
    options: Line | None = None
    """More of the partition's line in slurm.conf, such as `PriorityTier=2`."""


class NodeSettings(Model):
    address: Address | None = None
    """The node's IPv4 address on the cluster network. Unset: the address at which it is reached."""
    conda_installer: Line | None = PINNED_MINICONDA
    """A controller path or a URL of a Miniconda-format installer. `miniconda`: the pinned release. `None`: no conda."""
    conda_installer_sha256: Sha256 | None = None
    """The checksum that your own installer must have."""
    accelerator: Annotated[Literal["auto", "cpu", "nvidia", "dcu", "ascend"], ANY_CASE] = "auto"
    """The kind that it has. `auto`: by its PCI IDs, device files and tools. `cpu`: leave any devices alone."""
    accelerator_count: Annotated[int, Field(ge=1, le=256), NOT_BOOLEAN] | None = None
    """How many devices it must have. Unset: no fewer than its PCI bus shows, or than it had at the last run."""
    accelerator_files: VendorFiles = ()
    """Vendors' installers, in any order; an entry may be just its `source`. Unset: what is installed is used."""
    nvidia_packages: Annotated[tuple[PackageName, ...], ONE_OR_MORE] = ()
    """The NVIDIA driver's system packages, with Fabric Manager's where there are NVSwitches. They are then held."""
    repositories: dict[Name, Repository] = Field(default={})
    """Further sources of system packages, as `{name: repository}`."""
    slurm_packages: Annotated[tuple[Line, ...], ONE_OR_MORE, AfterValidator(_packages_or_files)] = ()
    """In place of the usual ones, on every node: package names, or rpm files on the controller (wildcards work)."""
    rdma_ports: Annotated[tuple[RdmaPort, ...], ONE_OR_MORE] = ()
    """The InfiniBand or RoCE ports that jobs use, such as `mlx5_0:1`. `[]`: none. Unset: active ones."""

    @property
    def slurm_files(self) -> tuple[Path, ...]:
        return tuple(Path(each) for each in self.slurm_packages if each.endswith(".rpm"))

    @property
    def expects_devices(self) -> bool:
        return self.accelerator == "auto" and bool(self.accelerator_files or self.nvidia_packages)

    @field_validator("conda_installer")
    @classmethod
    def _locate(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None:
            return None
        return PINNED_MINICONDA if source.lower() == PINNED_MINICONDA else _file_or_url(source, info)


class Settings(Model):
    head: HostName | None = None
    """The node that controls Slurm, serves time and starts jobs. Unset: the first host."""
    head_computes: bool = True
    """Whether the head also runs jobs."""
    users: Annotated[dict[AccountName, User], BeforeValidator(_bare_names)] = Field(default={})
    """Job users, as `{name: user}` or a list of names. Jobs run as the first, else as root."""
    user_groups: Annotated[tuple[AccountName, ...], ONE_OR_MORE] = ()
    """Groups, as the head knows them, whose members are job users too."""
    packages: tuple[PackageName, ...] = ()
    """Further system packages."""
    package_lock_timeout: Annotated[int, Field(ge=0, le=86400)] = 300
    """Seconds to wait while another program holds the package manager's lock."""
    rename_hosts: bool = False
    """Give every node its inventory name as host name. Otherwise only generic and duplicate names are replaced."""
    root_login: Annotated[Literal["key", "password"], ANY_CASE] = "key"
    """`key`: root logs in by key, unless sshd allows more already. `password`: sshd accepts passwords, root's too."""
    root_password_hash: PasswordHash | None = None
    """Root's password, as a crypt(3) hash."""
    root_password_env: Annotated[Name, AfterValidator(_password_variable)] | None = None
    """The name of an environment variable on the controller that holds root's password."""
    time_servers: tuple[HostName, ...] = ()
    """NTP servers for the head, beside those it has. When set, every node runs chrony."""
    shared_dir: NodePath = "/srv/share"
    """The directory that all nodes share."""
    nfs_server: HostName | None = "head"
    """What exports `shared_dir`; see `server` under Share."""
    nfs_export: NodePath | None = None
    """The directory on that server. Unset: the same as `shared_dir`."""
    nfs_root_squash: bool = False
    """Whether root on the clients is mapped to `nobody` in `shared_dir`."""
    nfs_options: MountOptions = ""
    """Further mount options for `shared_dir`."""
    shares: dict[NodePath, Share] = Field(default={})
    """More shared directories, as `{path: share}`."""
    conda_prefix: NodePath = "/opt/miniconda3"
    """Where conda lives. Environments go in `<prefix>/envs/<name>`."""
    conda_envs: dict[Name, CondaEnv] = Field(default={})
    """Environments, as `{name: environment}`."""
    conda_channels: Annotated[tuple[Argument, ...], Field(min_length=1)] = ("conda-forge",)
    """The only channels used, as names or URLs."""
    conda_mirror: Url | None = None
    """The URL under which named channels are found."""
    conda_accept_terms: bool = False
    """Accept the terms of service of channels that have them."""
    lock_file: ControllerPath | None = None
    """A controller file that pins the environments' packages. `provision` writes it, and then builds from it."""
    pip_index: Url | None = None
    """The index from which pip installs."""
    proxy: Annotated[str, AfterValidator(_proxy)] | None = None
    """The URL of the proxy through which nodes download. `controller`: through this machine, over SSH."""
    no_proxy: tuple[Annotated[str, matching(r"(?a)[\w.:-]+", "a host or domain name")], ...] = ()
    """Hosts and domains that nodes reach without the proxy."""
    ca_bundle: Annotated[ControllerFile, AfterValidator(_certificates)] | None = None
    """A controller file of certificates that nodes trust for our downloads, beside their own."""
    bundle: ControllerPath | None = None
    """A file made by `bundle`. With it, no node downloads anything."""
    mpi_prefix: NodePath | None = None
    """Where the nodes have an Open MPI of yours. It is used, and no other is installed."""
    rdma: bool = True
    """`False` keeps jobs on sockets, even where the nodes have InfiniBand or RoCE."""
    ascend_network: Network | None = None
    """A network from which Ascend devices get their addresses. Unset: they keep those that they have."""
    ascend_start: Annotated[Literal["table", "chief"], ANY_CASE] = "table"
    """How Ascend ranks meet: by `RANK_TABLE_FILE` if the job has all devices, or always by the `CM_*` variables."""
    hccl_connect_timeout: Annotated[int, Field(ge=120, le=7200)] = 600
    """Seconds that HCCL waits for all ranks to connect."""
    slurm: bool = True
    """`False` leaves out MUNGE and Slurm."""
    slurm_partitions: dict[Name, Partition] = Field(default={"main": Partition()}, min_length=1)
    """Partitions, as `{name: partition}`."""
    slurm_extra: Lines = ()
    """Further lines of slurm.conf. One that sets a parameter of ours replaces it."""
    slurm_source: Annotated[Line, AfterValidator(_file_or_url)] | None = None
    """A controller path or a URL of Slurm's source tarball. It is built once, in place of the packages."""
    slurm_source_sha256: Sha256 | None = None
    """The checksum that it must have. A URL needs one."""
    accounting: bool = False
    """Record jobs for `sacct`, with slurmdbd and the distribution's MariaDB on the head."""
    health_check: bool = False
    """Have Slurm drain a node that fails the checks which it can make by itself."""
    scow: Scow | None = None
    """Make the cluster ready for the SCOW portal. It implies `accounting`."""
    container_runtime: Annotated[Literal["apptainer", "singularity", "docker", "podman"], ANY_CASE] | None = None
    """The one that `run --container` uses. It is installed where it is missing."""
    container_packages: Annotated[tuple[PackageName, ...], ONE_OR_MORE] = ()
    """The system packages that bring it. Unset: the distribution's Docker or Podman, or conda-forge's Apptainer."""
    container_images: dict[ImageName, ImageEntry] = Field(default={})
    """Images for every node, as `{name: image}`; an image may be just its `source`."""
    vars: dict[str, Any] = Field(default={})
    """Your own data, for your own deploys. It may differ between nodes."""

    @field_validator("slurm_partitions")
    @classmethod
    def _expand_ranges(cls, partitions: dict[str, Partition]) -> dict[str, Partition]:
        if sum(count(pattern) for each in partitions.values() for pattern in set(each.nodes)) > MAX_MENTIONS:
            raise ValueError(f"together they may list at most {MAX_MENTIONS} nodes")
        return {
            name: each.model_copy(update={"nodes": tuple(expand_all(each.nodes))}) if each.nodes else each
            for name, each in partitions.items()
        }

    @property
    def default_partition(self) -> str:
        partitions = self.slurm_partitions
        return next((name for name, partition in partitions.items() if partition.default), next(iter(partitions)))
