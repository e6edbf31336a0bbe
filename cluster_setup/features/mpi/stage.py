"""The launch environment: Open MPI's hostfile, and env.sh, which pins every library to the cluster network."""

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network
from pathlib import PurePosixPath

from cluster_setup.core.inventory import Node
from cluster_setup.core.paths import ENV_SH, HOSTFILE, RANK_WRAPPER
from cluster_setup.core.resources.block import Block
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Deferred, Resource, job_user
from cluster_setup.core.resources.variables import imported
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.shell.quoting import double_quoted
from cluster_setup.core.stage import Stage, View
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.features.accelerators.vendors import Accelerator
from cluster_setup.features.jobs.launchers import wrapper_files
from cluster_setup.features.mpi import site_mpi
from cluster_setup.features.rdma import stage as fabric

_SOURCE_ENV = sh("if [ -r {env} ]; then . {env}; fi", env=ENV_SH)
_SLOTS = r"^{} .*"
_MPI_PARAMETERS = ("btl_tcp_if_include", "oob_tcp_if_include")


def network_variables(interface: str, accelerator: Accelerator) -> dict[str, str]:
    return {
        **accelerator.interface_variables(interface),
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": f"={interface}",  # Without the sign, NCCL takes it for a prefix.
        "TP_SOCKET_IFNAME": interface,
        "CLUSTER_SETUP_INTERFACE": interface,
    }


def _subnets(survey: Survey) -> str:
    """Open MPI hands its settings on to all nodes, whose interfaces differ in name. So it is given subnets."""
    subnets = {IPv4Network(facts.subnet) for facts in survey.facts.values() if facts.subnet}
    for address in survey.addresses.values():
        if not any(IPv4Address(address) in subnet for subnet in subnets):
            subnets.add(IPv4Network(address))
    return ",".join(map(str, sorted(subnets)))


def _ours_to_set(survey: Survey) -> list[str]:
    """Open MPI refuses to include interfaces while it is also told to exclude some."""
    theirs = {name.replace("_exclude", "_include") for facts in survey.facts.values() for name in facts.mpi.configured}
    return [parameter for parameter in _MPI_PARAMETERS if parameter not in theirs]


def wrapper() -> Iterator[File]:
    for name, text in wrapper_files().items():
        path = str(PurePosixPath(RANK_WRAPPER).with_name(name))
        yield File(path, text, mode=0o755 if path == RANK_WRAPPER else 0o644)


def _conda(prefix: str) -> Shell:
    return sh(
        """\
if [ -r {prefix}/etc/profile.d/conda.sh ] && [ {in_use} = {prefix}/bin/conda ]; then
    . {prefix}/etc/profile.d/conda.sh
    # So that `conda activate` also works in a batch script.
    if [ -n "${BASH_VERSION:-}" ]; then export -f conda $(compgen -A function __conda_); fi
fi""",
        prefix=prefix,
        in_use=double_quoted(sh("${CONDA_EXE:-{prefix}/bin/conda}", prefix=prefix)),
    )


def _default(name: str, value: str) -> Shell:
    chosen = double_quoted(sh("${{name}-{value}}", name=name, value=value))
    return sh("export {name}={chosen}", name=name, chosen=chosen)


def _environment(view: View) -> Iterator[Resource]:
    theirs = view.settings.mpi_prefix
    if view.facts.interface is None:
        yield Deferred(f"create {ENV_SH}", after="packages")
        if not theirs:
            yield Deferred(f"add our lines to {view.distro.mpi_parameters}", after="packages")
        return
    subnets = view.survey.once(_subnets)
    variables = {
        "CLUSTER_SETUP_ADDRESS": view.facts.address,
        **network_variables(view.facts.interface, view.accelerator),
        **{f"OMPI_MCA_{parameter}": subnets for parameter in view.survey.once(_ours_to_set)},
        "PRTE_MCA_prte_if_include": subnets,
    }
    lines = [sh("export {name}={value}", name=name, value=value) for name, value in variables.items()]
    lines += fabric.setting(view, sh("export"))
    if (prefix := theirs or view.distro.mpi_prefix) != "/usr":
        lines.append(sh('case ":$PATH:" in *:{bin}:*) ;; *) export PATH={bin}:$PATH ;; esac', bin=f"{prefix}/bin"))
    if toolkit := view.accelerator.toolkit_lines():
        lines.append(imported(toolkit))
    lines += [_default(name, value) for name, value in view.accelerator.defaults(view.site).items()]
    if view.node.settings.conda_installer:
        lines.append(_conda(view.settings.conda_prefix))
    if view.facts.stack.trouble:
        yield Deferred(f"write {ENV_SH}", after="accelerator")
    else:
        yield File(ENV_SH, text_of(*lines), membership=True)
    yield from wrapper()
    if not theirs:
        parameters = tuple(f"{parameter} = {subnets}" for parameter in _MPI_PARAMETERS)
        yield Block(view.distro.mpi_parameters, parameters, membership=True)


def _shells(view: View) -> Iterator[Resource]:
    yield File("/etc/profile.d/cluster-setup.sh", text_of(_SOURCE_ENV))
    for user in view.cluster.logins:
        path = f"{view.home(user)}/.bashrc"
        if user in view.facts.accounts:
            # At the top, since `ssh node command` leaves the usual .bashrc at its first line.
            yield Block(path, (_SOURCE_ENV,), top=True, user=user)
        else:
            yield Deferred(f"add our lines to {path}", after="users", for_user=job_user(user))


def _slots(survey: Survey) -> str:
    """With no header: not every program that reads a hostfile knows comments."""

    def slots(node: Node, facts: Facts) -> list[str] | None:
        ready = facts.provisioned or node.name in survey.targets
        if not survey.cluster.computes(node):
            return []
        if facts.stack.trouble:
            return survey.recall(HOSTFILE, _SLOTS, node)
        return [f"{node.label} slots={len(facts.stack.devices) or facts.cores}"] if ready else None

    return "".join(f"{line}\n" for line in survey.roster(HOSTFILE, _SLOTS, slots) or ())


def _hostfile(view: View) -> Iterator[Resource]:
    yield File(HOSTFILE, view.survey.once(_slots), membership=True)


def _packages(view: View) -> Iterator[str]:
    # An MPI of the site's still needs the compiler, for the smoke job.
    yield from (name for name in view.distro.packages["mpi"] if not (view.facts.mpi.theirs and "openmpi" in name))
    yield from fabric.packages(view)
    if view.is_head and any("deepspeed" in env.model_dump_json().lower() for env in view.settings.conda_envs.values()):
        yield from view.distro.packages["pdsh"]


def _remarks(survey: Survey) -> Iterator[Finding | str]:
    yield from site_mpi.remarks(survey)
    yield from fabric.remarks(survey)


STAGE = Stage("mpi", (fabric.devices, _environment, _shells, _hostfile), _packages, _remarks, resurvey=True)
