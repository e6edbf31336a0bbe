"""Checks that the job user's `mpirun` is Open MPI's, and the same on every node."""

import re
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Check, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import Line, login_lines
from cluster_setup.core.diagnosis.explain.rights import controlling_user, set_aside
from cluster_setup.core.diagnosis.pairs import outliers
from cluster_setup.core.shell import sh, words
from cluster_setup.features.mpi.survey import Mpi
from cluster_setup.features.packages.explain import damaged_package
from cluster_setup.features.ssh import routes

_LAUNCHER = re.compile(r"(mpirun|mpiexec|orterun|prte|prterun)(\.\w+)?")


def _launcher(run: CheckRun) -> Observations:
    logins, skipped = routes.login_fields(run)
    yield skipped
    versions = {
        node: match[0]
        for node, login in logins.items()
        if (match := re.search(r"Open (MPI|RTE)\) \S+", login["mpirun-version"]))
    }
    good, different = outliers(versions) if versions else ("", [])
    for node, login in logins.items():
        evidence = f"{login['mpirun'] or 'mpirun'}: {login['mpirun-version']}"
        mpi = run.facts[node][Mpi]
        if mpi.from_site and (mpi.trouble or login["mpirun"] != mpi.target):
            yield _not_site_mpi(run, node, login["mpirun"], evidence)
        elif match := re.search(r"keyval parser: .* file (/.*) at line ([0-9]+)", login["mpirun-version"]):
            place = Line(match[1], int(match[2])).place
            cause, advice = f"{run.user}'s Open MPI rejects {place}", "Correct that line, or comment it out."
            yield Symptom("pmi-mismatch", (node,), cause, evidence, advice, is_cause=True)
        elif node not in versions:
            cause = f"{run.user}'s mpirun is not a working Open MPI"
            yield _explain(run, node, Symptom("pmi-mismatch", (node,), cause, evidence), login["mpirun"])
        elif node in different:
            evidence += f"\non {good}: {logins[good]['mpirun-version']}"
            cause = f"the node's Open MPI is not of {good}'s version"
            yield _explain(run, node, Symptom("version-skew", (node,), cause, evidence), login["mpirun"])


def _not_site_mpi(run: CheckRun, node: str, program: str, evidence: str) -> Symptom:
    """Report that the Open MPI of `mpi_prefix` is broken, or is not the one that the job user gets."""
    mpi = run.facts[node][Mpi]
    if mpi.trouble:
        cause = f"{mpi.prefix} (`mpi_prefix`) holds no working Open MPI"
        advice = "Install Open MPI there as on the other nodes."
        return Symptom("mpi-missing", (node,), cause, mpi.trouble, advice, is_cause=True)
    cause, advice = f"{run.user}'s mpirun is not {mpi.mpirun}", f"Put {mpi.prefix}/bin first on the PATH."
    symptom = Symptom("pmi-mismatch", (node,), cause, evidence, advice)
    if not program or program.startswith("/usr/bin/"):  # A line that puts /usr/bin on the PATH must stay.
        return symptom
    return _from_path(run, node, symptom, program.rpartition("/")[0]) or symptom


def _from_path(run: CheckRun, node: str, symptom: Symptom, directory: str) -> Symptom | None:
    """Blame the lines of the job user's login that put the directory on the PATH, if there are any."""
    if lines := login_lines(run, node, rf"\bPATH=.*{re.escape(directory)}"):
        evidence = "\n".join([symptom.evidence, *map(str, lines)])
        return replace(symptom, evidence=evidence, commands=tuple(line.comment_out for line in lines), is_cause=True)
    return None


def _explain(run: CheckRun, node: str, symptom: Symptom, program: str) -> Symptom:
    """Add to the symptom why `program` is the job user's `mpirun`, and how to fix that."""
    if (mpi := run.facts[node][Mpi]).from_site:
        return replace(symptom, advice=f"Install the same Open MPI in {mpi.prefix} on every node.", is_cause=True)
    distro = run.facts[node].distro
    packaged, directory = distro.mpirun, program.rpartition("/")[0]
    if directory in ("", packaged.rpartition("/")[0]):
        is_passed_over = sh("[ -x {packaged} ] && [ ! /usr/bin/mpirun -ef {packaged} ]", packaged=packaged)
        if distro.mpi_suffix and run.on(node, is_passed_over).ok:
            return replace(
                symptom, commands=(words("update-alternatives", "--set", "mpirun", packaged),), is_cause=True
            )
        advice = "Install the same Open MPI on every node."
        return damaged_package(run, node, symptom) or replace(symptom, advice=advice)
    if explained := _from_path(run, node, symptom, directory):
        return explained
    if not run.managed:
        return replace(symptom, advice="Put the same Open MPI first on every node's PATH.", severity="warning")
    symptom = replace(symptom, advice=f"That mpirun comes before {packaged} on the PATH.", is_cause=True)
    # The user's `mpirun` may be a link to anything, so root moves only what is a launcher by its name.
    owner = controlling_user(run, node, program)
    if owner == run.user or (owner == "root" and _LAUNCHER.fullmatch(program.rpartition("/")[2])):
        return replace(symptom, commands=(set_aside(owner, program),))
    return replace(symptom, advice=f"{symptom.advice} Take it off the PATH.")


CHECK = Check(
    "mpi",
    _launcher,
    stages=("packages",),
    order=130,
    blocks_training=True,
    supersedes=("mpi-missing", "mpi-versions-differ"),
    concerns=r"mpi|pmix|orte|prte|opal|hwloc|alternatives|PATH",
    replay=lambda run, node: sh("mpirun --version"),
)
