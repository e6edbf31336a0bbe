"""Finds the lines of Open MPI's parameter files that set a parameter."""

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import Line, find_lines
from cluster_setup.core.shell import sh, words
from cluster_setup.features.mpi.survey import Mpi


def mca_lines(run: CheckRun, node: str, pattern: str) -> list[Line]:
    """Search the site's and the job user's files of Open MPI parameters."""
    files = words(run.facts[node][Mpi].parameters, sh("~{user}/.openmpi/mca-params.conf", user=run.user))
    return find_lines(run, node, files, pattern, user=run.user)
