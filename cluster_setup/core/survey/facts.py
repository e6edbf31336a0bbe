"""One node's answers to the survey. Whatever another node's files will repeat is matched strictly here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Interface
from typing import Literal, NamedTuple

from cluster_setup.core import distros
from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.inventory.values import is_address
from cluster_setup.core.remote import NodeError, Outcome
from cluster_setup.core.resources.file import HEADER
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.survey.answers import parsing
from cluster_setup.features.accelerators import survey as detect
from cluster_setup.features.accelerators.vendors import Stack
from cluster_setup.features.conda.state import EnvState
from cluster_setup.features.mpi import survey as mpi
from cluster_setup.features.rdma import survey as fabric
from cluster_setup.features.users import survey as directory

_PUBLIC_KEY = r"(?:ssh|ecdsa)-[\w-]+ AAAA[A-Za-z0-9+/=]+"
_HARDWARE = ("CPUs", "Boards", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "RealMemory")


class Passwd(NamedTuple):
    uid: int
    gid: int
    home: str


class UserKey(NamedTuple):
    file: str
    public: str


@dataclass(frozen=True, kw_only=True)
class Facts:
    distro: distros.Distro
    release: str
    platform: str
    """Nodes that agree on this can share a conda environment."""
    architecture: str
    glibc: tuple[int, ...]
    container: bool
    seconds: float
    """What the questions about the system took it."""
    cores: int
    kernel: str
    boot: str
    """An ID that changes with every boot."""
    selinux: bool
    stack: Stack
    fabric: fabric.Fabric
    mpi: mpi.Mpi
    max_memlock: int | None
    """In bytes. None: unlimited."""
    max_open_files: int

    hostname: str
    fqdn: str
    """The host name with a domain, if /etc/hosts gives it one."""
    address: str
    addresses: tuple[str, ...]
    interface: str | None
    interfaces: Mapping[str, str]
    """By address."""
    subnet: str | None
    overlays: frozenset[str]
    """The interfaces that belong to Docker Swarm."""
    firewall: Literal["firewalld", "ufw"] | None
    cloud_init: bool
    own_mounts: frozenset[str]
    """The mount points of the administrator's lines in fstab."""
    keeps_time: bool
    """Whether a daemon other than chrony has the clock synchronised."""
    time_servers: tuple[str, ...]
    """Those that other daemons are, or were, configured with."""

    login: str
    """Whom we log in as."""
    ssh_port: int
    sshd_drop_ins: bool
    sshd_complaint: str | None
    host_keys: tuple[str, ...]
    accounts: Mapping[str, Passwd]
    directory: directory.Directory
    user_keys: Mapping[str, UserKey]
    hung_homes: frozenset[str]
    """The users whose home did not answer in time."""
    fifos: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By user, the FIFOs that stand in place of files that a login opens."""

    has_conda: bool
    cached: frozenset[str]
    """The names of the downloads that it holds."""
    envs: Mapping[str, EnvState]
    munge_key: str = field(repr=False)
    """Its SHA-256."""
    slurm_conf: Literal["ours", "foreign"] | None
    slurm_daemons: frozenset[str]
    slurm_version: str
    slurm_hardware: Mapping[str, int]
    slurm_cgroups: bool
    runtimes: Mapping[str, str]
    """The container runtimes, each with its path or "ours"."""
    images: Mapping[str, str]
    """The size and time of each image file, by its name."""
    provisioned: bool
    files: Mapping[str, str]
    """On the head: our lines in the files that list the nodes."""

    def in_directory(self, user: str) -> bool:
        return bool(self.directory.services) and user in self.accounts and user not in self.directory.local

    @property
    def system(self) -> str:
        return f"{self.distro.id} {self.release} {self.architecture}"

    @property
    def processors(self) -> int:
        """As Slurm counts them."""
        return self.slurm_hardware.get("CPUs", self.cores)


@parsing("the survey")
def parse(cluster: Cluster, node: Node, answers: Mapping[str, Outcome]) -> Facts:
    if not (answers["system"].ok and "\036ended=" in answers["system"].stdout):
        fix = "Look on the node for a hung mount, an unreachable user directory or a very high load."
        raise NodeError("does not answer simple questions", answers["system"].complaint, fix, id="survey-failed")
    parts = [part.partition("=") for part in answers["system"].stdout.split("\036")]
    said = {name: " ".join(text.split()) for name, _, text in parts}
    os_release = next(text for name, _, text in parts if name == "os-release")
    release = {name: value.strip("\"'") for name, value in fields(os_release).items()}
    distro = _distro(release, said)
    reached_at, port = said["connection"].split()[2:] or ("", "22")
    networks = [word.rpartition("=") for word in said["networks"].split()]
    listed = said["addresses"].split() or [cidr.split("/")[0] for name, _, cidr in networks if name != "lo"]
    addresses = list(filter(is_address, listed))
    address = _address(node, reached_at, addresses)
    interface, network = next(((name, cidr) for name, _, cidr in networks if cidr.split("/")[0] == address), ("", ""))
    memlock, open_files = said["hard-limits"].split()
    hardware = dict(re.findall(r"\b(\w+)=(\d+)\b", said["slurm-hardware"]))
    return Facts(
        distro=distro,
        release=release.get("VERSION_ID", ""),
        platform=f"{said['architecture']} {said['libc']}",
        architecture=said["architecture"],
        glibc=tuple(map(int, re.findall(r"\d+", said["libc"]))),
        container=bool(said["container"]),
        seconds=float(said["ended"].split()[0]) - float(said["began"].split()[0]),
        cores=len(set(re.findall(r"\S*,\d+", said["cores"]))),
        kernel=said["kernel"],
        boot=said["boot"],
        selinux=bool(said["selinux"]),
        stack=detect.read(
            answers.get("accelerator", Outcome(0)).stdout,
            node.settings,
            cluster.computes(node),
            bool(said["container"]),
        ),
        fabric=fabric.read(said["fabric"]),
        mpi=mpi.read(answers.get("mpi", Outcome(0)).stdout, cluster.settings, distro),
        max_memlock=int(memlock) if memlock.isdigit() else None,
        max_open_files=int(open_files),
        hostname=said["hostname"],
        fqdn=said["fqdn"].partition(" ")[0],
        address=address,
        addresses=tuple(addresses),
        interface=interface or None,
        interfaces={cidr.split("/")[0]: name for name, _, cidr in networks},
        subnet=str(IPv4Interface(network).network) if network else None,
        overlays=frozenset(said["overlays"].split()),
        firewall="firewalld" if said["firewalld"] else "ufw" if said["ufw"] else None,
        cloud_init=bool(said["cloud-init"]),
        own_mounts=frozenset(path.rstrip("/") for path in said["fstab"].split()),
        keeps_time=bool(said["other-time-daemon"]),
        time_servers=tuple(dict.fromkeys(re.findall(r"(?<!\S)(?!127\.)[\w.:-]+(?!\S)", said["time-servers"]))),
        login=said["sudo-user"] or "root",
        ssh_port=int(port),
        sshd_drop_ins=bool(said["sshd-drop-ins"]),
        sshd_complaint=None if answers["sshd"].ok else answers["sshd"].complaint,
        host_keys=tuple(re.findall(rf"(?m)^{_PUBLIC_KEY}", answers["sshd"].stdout)),
        accounts={
            name: Passwd(int(uid), int(gid), home)
            for name, uid, gid, home in re.findall(
                r"(?m)^([^:]+):[^:]*:(\d+):(\d+):[^:]*:([^:]*):", answers["accounts"].stdout
            )
        },
        directory=directory.read(answers["directory"]),
        user_keys={
            user: UserKey(*match.groups())
            for user, text in _named("key", answers).items()
            if (match := re.search(rf"(?m)^(\w+) ({_PUBLIC_KEY})", text))
        },
        hung_homes=frozenset(user for user in _named("key", answers) if answers[f"key {user}"].timed_out),
        fifos={
            user: tuple(paths)
            for user, text in _named("key", answers).items()
            if (paths := re.findall(r"(?m)^fifo=(/[^\x00-\x1f]+)$", text))
        },
        has_conda=answers["conda"].ok,
        cached=frozenset(said["cached"].split()),
        envs={name: EnvState.parse(text) for name, text in _named("env", answers).items()},
        munge_key=said["munge-key"].partition(" ")[0],
        slurm_conf="ours" if HEADER in said["slurm-conf"] else "foreign" if said["slurm-conf"] else None,
        slurm_daemons=frozenset(path.rpartition("/")[2] for path in said["slurm-daemons"].split()),
        slurm_version=said["slurm-version"].rpartition(" ")[2],
        slurm_hardware={name: int(hardware[name]) for name in _HARDWARE if name in hardware},
        slurm_cgroups=bool(said["slurm-cgroups"]) and not said["container"],
        runtimes=fields(said["runtimes"].replace(" ", "\n")),
        images=fields(said["images"].replace(" ", "\n")),
        provisioned=bool(said["provisioned"]),
        files=_named("file", answers),
    )


def _named(kind: str, answers: Mapping[str, Outcome]) -> dict[str, str]:
    return {
        name.removeprefix(f"{kind} "): answer.stdout for name, answer in answers.items() if name.startswith(f"{kind} ")
    }


def _distro(release: Mapping[str, str], said: Mapping[str, str]) -> distros.Distro:
    distro = distros.identify(release, said["managers"].split(), said["architecture"])
    supported = ", ".join(f"{distro.title} {distro.oldest}" for distro in distros.DISTROS)
    if distro is None:
        cause = f"{release.get('PRETTY_NAME', 'its operating system')} is not supported"
        raise NodeError(cause, fix=f"Install one of these, or a later release: {supported}.", id="os-unsupported")
    if not said["systemd"]:
        raise NodeError("does not run systemd", fix="Boot the node with systemd as its init.", id="os-unsupported")
    return distro


def _address(node: Node, reached_at: str, addresses: list[str]) -> str:
    """The setting; else where we reached it; else, as through a tunnel or over IPv6, its only address."""
    evidence = f"its addresses: {', '.join(addresses) or 'none'}"
    fix = "Set this host's `address` to its IPv4 address on the cluster network."
    if wanted := node.settings.address:
        if wanted not in addresses:
            raise NodeError(f"its address {wanted} is on none of its interfaces", evidence, fix, id="address-wrong")
        return wanted
    if reached_at in addresses:
        return reached_at
    if len(addresses) != 1:
        raise NodeError("its address on the cluster network is not known", evidence, fix, id="address-wrong")
    return addresses[0]
