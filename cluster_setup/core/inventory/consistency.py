"""Settings that are each valid, but not together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from pyinfra.api.host import Host

from cluster_setup.core.inventory.cluster import Cluster
from cluster_setup.core.inventory.problems import suggestion


def contradictions(cluster: Cluster) -> Iterator[str]:
    settings = cluster.settings
    if settings.head and settings.head not in cluster.by_name:
        yield f"head: {settings.head} is not one of the hosts{suggestion(settings.head, cluster.by_name)}"
        return
    for topic in (_machines, _slurm, _software, _containers, _shares, _partitions):
        yield from topic(cluster)


def _machines(cluster: Cluster) -> Iterator[str]:
    settings, nodes = cluster.settings, cluster.nodes
    if any(node.label.split(".")[0].lower() == "localhost" for node in nodes):
        yield "hosts: localhost cannot name a node; give it another name, and set its ssh_hostname to localhost"
    yield from _shared("hosts", "short name", ((node.host, node.label.split(".")[0].lower()) for node in nodes))
    yield from _shared("address", "address", ((node.name, node.settings.address) for node in nodes))
    yield from _shared("users", "uid", ((name, user.uid) for name, user in settings.users.items()))
    if reserved := settings.users.keys() & {"root", "slurm", "munge"}:
        yield f"users: {min(reserved)} is set up without being listed"
    if not any(map(cluster.computes, nodes)):
        yield "head_computes: the head is the only node, so it must compute"
    if settings.root_password_hash and settings.root_password_env:
        yield "root_password_hash: give either this or root_password_env"


def _slurm(cluster: Cluster) -> Iterator[str]:
    settings, nodes = cluster.settings, cluster.nodes
    for setting in ("accounting", "health_check", "scow", "slurm_source"):
        if getattr(settings, setting) and not settings.slurm:
            yield f"{setting}: this needs Slurm, but slurm is False"
    if "://" in (settings.slurm_source or "") and not settings.slurm_source_sha256:
        yield "slurm_source: root will build this download, so give its slurm_source_sha256"
    if settings.slurm_source and any(node.settings.slurm_packages for node in nodes):
        yield "slurm_source: give either this or slurm_packages"


def _software(cluster: Cluster) -> Iterator[str]:
    settings, nodes = cluster.settings, cluster.nodes
    if not settings.rdma and any(node.settings.rdma_ports for node in nodes):
        yield "rdma_ports: these would not be used, since rdma is False"
    if settings.conda_envs and any(node.settings.conda_installer is None for node in nodes):
        yield "conda_envs: environments need conda, but conda_installer is None"
    kinds = {node.settings.accelerator for node in nodes} - {"cpu"}
    for file in (file for node in nodes if kinds and "auto" not in kinds for file in node.settings.accelerator_files):
        if file.kind.accelerator not in kinds:
            yield f"accelerator_files: {file.name} is for {file.kind.accelerator}, which is no node's accelerator"
    for name, env in settings.conda_envs.items():
        for folder in (step.editable for step in env.steps if step.editable):
            if len(nodes) > 1 and not any(PurePosixPath(folder).is_relative_to(share) for share in cluster.shares):
                yield f"conda_envs.{name}.steps: {folder} is to be editable, so it must be on a share"


def _containers(cluster: Cluster) -> Iterator[str]:
    settings = cluster.settings
    for setting in ("container_images", "container_packages"):
        if getattr(settings, setting) and not settings.container_runtime:
            yield f"{setting}: say with container_runtime what they are for"
    for name, image in settings.container_images.items():
        if image.is_sif and settings.container_runtime in ("docker", "podman"):
            yield f"container_images.{name}: {settings.container_runtime} cannot load a .sif file"


def shared_logins(hosts: Iterable[Host]) -> Iterator[str]:
    """Two names for one SSH destination would have one machine configured as two nodes."""
    routes = defaultdict(list)
    for host in hosts:
        target = host.data.get("ssh_hostname", host.name).lower()
        route = target, host.data.get("ssh_port", 22), host.data.get("ssh_user"), host.data.get("ssh_config_file")
        routes[route].append(host.name)
    for (target, port, *_), names in routes.items():
        if len(names) > 1:
            yield f"ssh_hostname: {names[0]} and {names[1]} are the same machine, {target} port {port}"


def _shared(setting: str, noun: str, pairs: Iterable[tuple[str, object]]) -> Iterator[str]:
    owners = defaultdict(list)
    for owner, value in pairs:
        owners[value].append(owner)
    for value, names in owners.items():
        if value is not None and len(names) > 1:
            yield f"{setting}: {names[0]} and {names[1]} have the same {noun}, {value}"


def _shares(cluster: Cluster) -> Iterator[str]:
    if cluster.settings.shared_dir in cluster.settings.shares:
        yield f"shares: {cluster.settings.shared_dir} is shared_dir already; use the nfs_* settings for it"
    for path, share in cluster.shares.items():
        setting = "nfs_server" if path == cluster.settings.shared_dir else f"shares.{path}.server"
        if share.server and share.server not in cluster.by_name and "." not in share.server:
            hint = suggestion(share.server, cluster.by_name) or "; give an outside server by address or dotted name"
            yield f"{setting}: {share.server} is not one of the hosts{hint}"
        for outer in PurePosixPath(path).parents:
            if str(outer) in cluster.shares:
                yield f"shares: {path} lies inside the share {outer}"


def _partitions(cluster: Cluster) -> Iterator[str]:
    partitions = cluster.settings.slurm_partitions
    computing = {node.name for node in cluster.nodes if cluster.computes(node)}
    for name, partition in partitions.items():
        if strangers := [node for node in partition.nodes if node not in computing]:
            yield f"slurm_partitions.{name}.nodes: {strangers[0]} is not a compute node"
    if sum(partition.default for partition in partitions.values()) > 1:
        yield "slurm_partitions: only one can be the default"
