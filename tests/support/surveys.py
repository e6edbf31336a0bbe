"""Surveys of imaginary clusters, for testing decisions without nodes."""

from dataclasses import replace
from pathlib import Path

from cluster_setup.core.distros.debian import DEBIAN
from cluster_setup.core.inventory import InventorySource, validate
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.core.survey.facts import Passwd, UserKey
from cluster_setup.features.accelerators.vendors import CPU, Stack
from cluster_setup.features.all_stages import STAGES, View
from cluster_setup.features.conda.state import EnvState
from cluster_setup.features.mpi import survey as mpi
from cluster_setup.features.rdma import survey as fabric
from cluster_setup.features.users.survey import Directory

HARDWARE = {"CPUs": 8, "Boards": 1, "SocketsPerBoard": 1, "CoresPerSocket": 4, "ThreadsPerCore": 2, "RealMemory": 1000}


def facts(name, number, cluster):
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
        stack=Stack(CPU),
        fabric=fabric.read(""),
        mpi=mpi.read("", cluster.settings, DEBIAN),
        max_memlock=None,
        max_open_files=1048576,
        hostname=name,
        fqdn="",
        has_conda=True,
        cached=frozenset(),
        address=f"192.0.2.{number}",
        addresses=(f"192.0.2.{number}",),
        interface="eth0",
        interfaces={f"192.0.2.{number}": "eth0"},
        subnet="192.0.2.0/24",
        firewall=None,
        cloud_init=False,
        own_mounts=frozenset(),
        keeps_time=False,
        time_servers=(),
        login="root",
        ssh_port=22,
        sshd_drop_ins=True,
        sshd_complaint=None,
        host_keys=(f"ssh-ed25519 AAAAhost{number}",),
        accounts={"root": Passwd(0, 0, "/root")},
        directory=Directory(),
        user_keys={"root": UserKey("id_ed25519", f"ssh-ed25519 AAAAroot{number}")},
        envs=dict.fromkeys(cluster.environments, EnvState()),
        munge_key="0" * 64,
        slurm_conf="ours",
        slurm_daemons=frozenset(),
        slurm_version="22.05.8",
        slurm_hardware=HARDWARE,
        slurm_cgroups=True,
        hung_homes=frozenset(),
        runtimes={},
        images={},
        overlays=frozenset(),
        provisioned=True,
        files={},
    )


def survey(nodes=("n1", "n2", "n3"), unusual=None, absent=(), limit=None, **settings):
    """`unusual` maps node names to the facts in which they differ."""
    source = InventorySource("inventory.py", Path(), {"all": ([(name, {}) for name in nodes], settings)})
    cluster = validate(source.build(), source.name, source.directory)
    known = {
        name: replace(facts(name, number, cluster), **(unusual or {}).get(name, {}))
        for number, name in enumerate(nodes, 1)
        if name not in absent
    }
    return Survey(cluster, known, frozenset(limit or known))


def resources(survey, node, stage):
    view = View(survey, survey.cluster.by_name[node])
    return [resource for each in STAGES if each.name == stage for step in each.steps for resource in step(view)]


def text(survey, node, stage, path):
    """What the stage puts in a file."""
    (resource,) = (resource for resource in resources(survey, node, stage) if resource.writes() == path)
    return "\n".join((*resource.lines, *resource.own)) if hasattr(resource, "lines") else resource.content
