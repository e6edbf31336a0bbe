"""Surveys of imaginary clusters, for testing decisions without nodes."""

from dataclasses import replace
from pathlib import Path

from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.distros.debian import DEBIAN
from cluster_setup.core.feature import select_stages
from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.features import all_features, all_stages
from cluster_setup.features.accelerators.accelerator import CPU, Stack
from cluster_setup.features.clock.survey import ClockFacts
from cluster_setup.features.conda.settings import environments_of
from cluster_setup.features.conda.state import EnvState
from cluster_setup.features.conda.survey import CondaFacts
from cluster_setup.features.containers.survey import ContainerFacts
from cluster_setup.features.hosts.survey import HostsFacts
from cluster_setup.features.job_logins.survey import JobLoginFacts
from cluster_setup.features.limits.survey import HardLimits
from cluster_setup.features.monitoring.survey import MonitoringFacts
from cluster_setup.features.mpi import survey as mpi
from cluster_setup.features.munge.survey import MungeFacts
from cluster_setup.features.network.survey import NetworkFacts
from cluster_setup.features.rdma.survey import Fabric
from cluster_setup.features.shared_homes.survey import KeptVersions
from cluster_setup.features.shares.survey import ShareFacts
from cluster_setup.features.slurm.survey import SlurmFacts
from cluster_setup.features.ssh.survey import SshFacts, UserKey
from cluster_setup.features.user_tools.survey import UserToolFacts
from cluster_setup.features.users.survey import UserDirectory

HARDWARE = {"CPUs": 8, "Boards": 1, "SocketsPerBoard": 1, "CoresPerSocket": 4, "ThreadsPerCore": 2, "RealMemory": 1000}


def facts(name, number, cluster):
    parts = (
        UserDirectory(),
        HostsFacts(),
        NetworkFacts(),
        ClockFacts(),
        ShareFacts(),
        SshFacts(
            sshd_drop_ins=True,
            host_keys=(f"ssh-ed25519 AAAAhost{number}",),
            user_keys={"root": UserKey("id_ed25519", f"ssh-ed25519 AAAAroot{number}")},
        ),
        HardLimits(max_memlock=None, max_open_files=1048576),
        Fabric(),
        Stack(CPU),
        CondaFacts(has_conda=True, envs=dict.fromkeys(environments_of(cluster), EnvState())),
        MungeFacts(key_checksum="0" * 64),
        SlurmFacts(conf="ours", daemons=frozenset(), version="22.05.8", hardware=HARDWARE, cgroups=True),
        mpi.read("", cluster.settings.mpi_prefix, DEBIAN),
        KeptVersions(),
        JobLoginFacts(has_module=True),
        UserToolFacts(),
        MonitoringFacts(),
        ContainerFacts(runtimes={}, images={}, overlays=frozenset()),
    )
    return Facts(
        distro=DEBIAN,
        release="12",
        platform="x86_64 glibc 2.36",
        architecture="x86_64",
        container=False,
        seconds=0.2,
        cores=4,
        glibc=(2, 36),
        kernel="6.1.0-40-amd64",
        boot="first",
        selinux=False,
        hostname=name,
        cached=frozenset(),
        address=f"192.0.2.{number}",
        addresses=(f"192.0.2.{number}",),
        interface="eth0",
        interfaces={f"192.0.2.{number}": "eth0"},
        subnet="192.0.2.0/24",
        login="root",
        ssh_port=22,
        accounts={"root": Passwd(0, 0, "/root")},
        provisioned=True,
        files={},
        parts={type(part): part for part in parts},
    )


def altered(facts, **changes):
    """Replace facts by name: a common one, a feature's whole part (`stack`), or a field of one (`slurm_conf`)."""
    parts = dict(facts.parts)
    for name in changes.keys() - vars(facts).keys():
        value = changes.pop(name)
        if type(value) in parts:
            parts[type(value)] = value
            continue
        ((kind, field),) = [
            (kind, field)
            for kind, part in parts.items()
            for field in vars(part)
            if name in (field, f"{kind.__name__.removesuffix('Facts').lower()}_{field}")
        ]
        parts[kind] = replace(parts[kind], **{field: value})
    return replace(facts, parts=parts, **changes)


def survey(nodes=("n1", "n2", "n3"), unusual=None, absent=(), limit=None, **settings):
    """`unusual` maps node names to the facts in which they differ, as `altered` takes them."""
    groups = {"all": ([(name, {}) for name in nodes], settings)}
    _, cluster = InventorySource("inventory.py", Path(), groups, all_features()).read()
    known = {
        name: altered(facts(name, number, cluster), **(unusual or {}).get(name, {}))
        for number, name in enumerate(nodes, 1)
        if name not in absent
    }
    return Survey(cluster, known, frozenset(limit or known))


def resources(survey, node, name):
    context = NodeContext.of(survey, node)
    return [resource for step in stage(name).steps for resource in step(context)]


def text(survey, node, name, path):
    """What the stage puts in a file."""
    (resource,) = (resource for resource in resources(survey, node, name) if resource.writes() == path)
    return "\n".join((*resource.lines, *resource.own)) if hasattr(resource, "lines") else resource.content


def all_checks():
    """Every feature's checks, from causes to effects."""
    return CheckRun(survey(), None, []).checks


def stage(name):
    (found,) = select_stages(all_stages(), [name])
    return found


def accelerator_part(name, text, status=0):
    """What a node prints for one part of the survey of its accelerators."""
    return f"\036{name}={text}\036{name}.status={status}\n"


def of_kind(kind, survey, node, name):
    """The stage's resources of one class."""
    return [each for each in resources(survey, node, name) if isinstance(each, kind)]


def preflight(survey, name):
    """The id and severity of each of the stage's findings."""
    return [(each.id, each.severity) for each in stage(name).preflight(survey)]


def packages(survey, node, name):
    """The system packages that the stage needs on the node."""
    return set(stage(name).packages(NodeContext.of(survey, node)))


MACHINE = Machine(
    system="debian 12 aarch64",
    release="12",
    architecture="aarch64",
    glibc=(2, 36),
    kernel="6.1.0-40-arm64",
    manager="apt-get",
    package_state="text",
    packages=("munge",),
)
