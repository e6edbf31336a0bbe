"""What the installed Slurm can do on all nodes, and what is lost where it cannot."""

import re
from collections.abc import Callable, Iterator

from cluster_setup.core.names import fold
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.mpi.survey import Mpi
from cluster_setup.features.slurm.settings import uses_slurm
from cluster_setup.features.slurm.survey import SLURM_CONF, SlurmFacts


def current_value(survey: Survey, parameter: str) -> str | None:
    """Return a parameter's value in the slurm.conf that the head has at present."""
    match = re.search(rf"(?im)^{parameter}=([\w.,/-]+)", survey.head.files.get(SLURM_CONF, ""))
    return match[1] if match else None


def has_pmix(survey: Survey) -> bool:
    """Whether every node's Slurm has the PMIx plugin. As `MpiDefault`, a missing one would fail every srun."""
    return _all_can(survey, _lacks_pmix, "MpiDefault", "pmix")


def has_cgroups(survey: Survey) -> bool:
    """Whether Slurm can hold jobs in cgroups on every node that computes."""
    return _all_can(survey, _lacks_cgroups, "ProctrackType", "proctrack/cgroup")


def binds_cores(survey: Survey) -> bool:
    """Whether Slurm can bind tasks to cores. A container may have only some of the cores that it sees."""
    return _all_can(survey, _is_container, "TaskPlugin", "task/affinity")


def srun_starts_mpi(survey: Survey) -> bool:
    """Whether srun can start the ranks of an MPI program. Otherwise mpirun does, inside the allocation."""
    return has_pmix(survey) and all(facts[Mpi].speaks_pmix for _, facts in survey.present)


def limitations(survey: Survey) -> Iterator[str]:
    """Yield a note for each thing that Slurm cannot do here, with what happens instead."""
    if not uses_slurm(survey.cluster):
        return
    if nodes := _nodes(survey, _lacks_pmix):
        yield (
            f"The Slurm on {fold(nodes)} has no PMIx plugin, so `srun` cannot start MPI programs. `cluster-setup run` "
            "uses mpirun inside the allocation; do the same in your batch scripts. `slurm_source` builds one with PMIx."
        )
    elif nodes := _nodes(survey, lambda facts: not facts[Mpi].trouble and not facts[Mpi].speaks_pmix):
        yield (
            f"The Open MPI in {survey.facts[nodes[0]][Mpi].prefix} does not share Slurm's PMIx, so jobs through Slurm "
            "run its mpirun inside their allocation. In your own batch scripts, start MPI programs with mpirun too."
        )
    if nodes := _nodes(survey, _lacks_cgroups):
        has_devices = any(facts[Stack].devices for _, facts in survey.present)
        shared = [*([] if binds_cores(survey) else ["cores"]), *(["devices"] if has_devices else [])]
        lost = f"a job can use others' {' and '.join(shared)}, and " if shared else ""
        remedy = (
            "That is because those nodes are containers."
            if _nodes(survey, _is_container)
            else "cgroup v2 needs Slurm 22.05 or later, which `slurm_source` builds, and no v1 hierarchy beside it."
        )
        yield (
            f"Slurm cannot use cgroups on {fold(nodes)}, so it uses them nowhere: {lost}a process that detaches "
            f"itself can outlive its job. {remedy}"
        )


def _lacks_pmix(facts: Facts) -> bool:
    plugins = facts[SlurmFacts].plugins
    return bool(plugins) and not any(name.startswith("mpi_pmix") for name in plugins)


def _lacks_cgroups(facts: Facts) -> bool:
    return bool(facts[SlurmFacts].hardware) and not facts[SlurmFacts].cgroups


def _is_container(facts: Facts) -> bool:
    return bool(facts[SlurmFacts].hardware and facts.container)


def _nodes(survey: Survey, test: Callable[[Facts], bool]) -> list[str]:
    return [node.name for node, facts in survey.present if test(facts)]


def _all_can(survey: Survey, cannot: Callable[[Facts], bool], parameter: str, value: str) -> bool:
    """Whether `cannot` holds for no node. While one is unreachable, a `parameter` that lacks `value` stays so."""
    some_unreachable = len(survey.present) < len(survey.cluster.nodes)
    has_record = some_unreachable and survey.cluster.head.name in survey.facts
    earlier = current_value(survey, parameter) if has_record else None
    return not _nodes(survey, cannot) and value in (earlier or value)
