"""Slurm's part in `remove`."""

from collections.abc import Collection, Iterator, Sequence

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.removal import Removal
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.resources.service import stopped
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.munge.removal import give_up_key
from cluster_setup.features.slurm.settings import SlurmSettings
from cluster_setup.features.slurm.survey import runs_our_slurm


def _objections(cluster: Cluster, leaving: Collection[str]) -> Iterator[str]:
    for name, partition in cluster.settings[SlurmSettings].slurm_partitions.items():
        if partition.nodes and set(partition.nodes) <= set(leaving):
            yield f"The partition {name} would be empty. Take it out of the inventory first."


def _without(cluster: Cluster, leaving: Collection[str]) -> Cluster:
    """Return the cluster with the leaving nodes taken out of its partitions."""
    partitions = {
        name: partition.model_copy(update={"nodes": tuple(node for node in partition.nodes if node not in leaving)})
        for name, partition in cluster.settings[SlurmSettings].slurm_partitions.items()
    }
    return cluster.with_settings(slurm_partitions=partitions)


def _leave(context: NodeContext, declared: Sequence[Resource]) -> Iterator[Resource]:
    if runs_our_slurm(context.facts):
        yield stopped("slurmd")
    if runs_our_slurm(context.survey.head):
        yield from give_up_key(context)


REMOVAL = Removal(objections=_objections, without=_without, leave=_leave)
