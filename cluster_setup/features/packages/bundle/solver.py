"""Resolves with libsolv which packages a node needs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from solv import Job, Selection, Solver

from cluster_setup.core.distros.apt import TIME_DAEMONS
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.features.packages.bundle.family import Family, Solvable
from cluster_setup.features.packages.bundle.state import PackageState, parsing

_BY_NAME = Selection.SELECTION_NAME | Selection.SELECTION_PROVIDES | Selection.SELECTION_CANON


class Unsolvable(ClusterSetupError):
    """The wanted packages cannot be installed from the sources."""


def resolve(
    family: Family[Any], state: PackageState, names: Sequence[str], files: Sequence[Path], replacing: Sequence[str]
) -> list[Solvable]:
    """Return the packages to bundle for a node that wants `names` and `files`, or raise Unsolvable.

    Besides what the node lacks, they include the dependencies that it already has, for a barer node or a repair.
    """
    pool = family.pool
    replaceable = re.compile("|".join([f"({TIME_DAEMONS})$", *replacing]))  # What provisioning may remove.
    installed, local = pool.add_repo("installed"), pool.add_repo("files")
    with parsing():
        held = family.add_installed(installed, state)
    present = {package.name for package in installed.solvables}
    file_jobs = [_job(pool, Job.SOLVER_INSTALL, family.add_file(local, file)) for file in files]
    pool.installed = installed
    _prepare(pool)
    names = [family.installed_provider(name) for name in names]
    selections = {name: pool.select(name, _BY_NAME) for name in names}
    if unknown := [name for name, selection in selections.items() if selection.isempty()]:
        raise Unsolvable(f"no source has {', '.join(unknown)}")
    jobs = [
        *(job for selection in selections.values() for job in selection.jobs(Job.SOLVER_INSTALL)),
        *(_job(pool, Job.SOLVER_LOCK, each) for each in held if not replaceable.match(each.name)),
        *(_job(pool, Job.SOLVER_ALLOWUNINSTALL, each) for each in installed.solvables if replaceable.match(each.name)),
    ]
    needed = _solve(family, [*family.policy(), *file_jobs, *jobs])

    pool.installed = None
    installed.empty()
    _prepare(pool)
    spares = _spares(family, names, needed, present)
    found = [package for package in (*needed, *spares) if package.repo != local]
    local.empty()
    return found


def _spares(family: Family[Any], names: Sequence[str], needed: list[Solvable], present: set[str]) -> list[Any]:
    """Return the further packages that an empty system would need, if it chose the same alternatives as the node.

    What no source has any longer is left out.
    """
    pool, if_possible = family.pool, Job.SOLVER_INSTALL | Job.SOLVER_WEAK
    jobs = [
        *family.policy(),
        *(pool.Job(Job.SOLVER_FAVOR | Job.SOLVER_SOLVABLE_NAME, pool.str2id(name)) for name in sorted(present)),
        *(_job(pool, if_possible, package) for package in needed),
        *(job for name in names for job in pool.select(name, _BY_NAME).jobs(if_possible)),
    ]
    settled = {package.name for package in needed}
    return [package for package in _solve(family, jobs) if package.name not in settled]


def _prepare(pool: Any) -> None:
    pool.addfileprovides()
    pool.createwhatprovides()


def _job(pool: Any, how: int, package: Solvable) -> Any:
    return pool.Job(how | Job.SOLVER_SOLVABLE, package.id)


def _solve(family: Family[Any], jobs: list[Any]) -> list[Solvable]:
    solver = family.pool.Solver()
    solver.set_flag(Solver.SOLVER_FLAG_IGNORE_RECOMMENDED, 1)
    solver.set_flag(Solver.SOLVER_FLAG_ALLOW_VENDORCHANGE, 1)
    if problems := solver.solve(jobs):
        raise Unsolvable("; ".join(dict.fromkeys(family.reword_problem(str(each)) for each in problems)))
    return list(solver.transaction().newsolvables())
