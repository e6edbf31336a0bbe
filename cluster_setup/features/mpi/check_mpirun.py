"""The job user's `mpirun` is Open MPI's, and the same on every node."""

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
    logins, skipped = routes.in_logins(run)
    yield skipped
    versions = {
        node: match[0]
        for node, said in logins.items()
        if (match := re.search(r"Open (MPI|RTE)\) \S+", said["mpirun-version"]))
    }
    good, different = outliers(versions) if versions else ("", [])
    for node, said in logins.items():
        evidence = f"{said['mpirun'] or 'mpirun'}: {said['mpirun-version']}"
        mpi = run.facts[node][Mpi]
        if mpi.theirs and (mpi.trouble or said["mpirun"] != mpi.target):
            yield _not_theirs(run, node, said["mpirun"], evidence)
        elif match := re.search(r"keyval parser: .* file (/.*) at line ([0-9]+)", said["mpirun-version"]):
            place = Line(match[1], int(match[2])).place
            cause, advice = f"{run.user}'s Open MPI rejects {place}", "Correct that line, or comment it out."
            yield Symptom("pmi-mismatch", (node,), cause, evidence, advice, root=True)
        elif node not in versions:
            yield _explain(
                run,
                node,
                Symptom("pmi-mismatch", (node,), f"{run.user}'s mpirun is not a working Open MPI", evidence),
                said["mpirun"],
            )
        elif node in different:
            evidence += f"\non {good}: {logins[good]['mpirun-version']}"
            yield _explain(
                run,
                node,
                Symptom("version-skew", (node,), f"its Open MPI is not of {good}'s version", evidence),
                said["mpirun"],
            )


def _not_theirs(run: CheckRun, node: str, program: str, evidence: str) -> Symptom:
    mpi = run.facts[node][Mpi]
    if mpi.trouble:
        cause = f"{mpi.prefix} (`mpi_prefix`) holds no working Open MPI"
        return Symptom("mpi-missing", (node,), cause, mpi.trouble, "Install it there as on the other nodes.", root=True)
    cause, advice = f"{run.user}'s mpirun is not {mpi.mpirun}", f"Put {mpi.prefix}/bin first on the PATH."
    symptom = Symptom("pmi-mismatch", (node,), cause, evidence, advice)
    if not program or program.startswith("/usr/bin/"):  # No line that puts this on the PATH can be spared.
        return symptom
    return _from_path(run, node, symptom, program.rpartition("/")[0]) or symptom


def _from_path(run: CheckRun, node: str, symptom: Symptom, directory: str) -> Symptom | None:
    if lines := login_lines(run, node, rf"\bPATH=.*{re.escape(directory)}"):
        evidence = "\n".join([symptom.evidence, *map(str, lines)])
        return replace(symptom, evidence=evidence, commands=tuple(line.comment_out for line in lines), root=True)
    return None


def _explain(run: CheckRun, node: str, symptom: Symptom, program: str) -> Symptom:
    if (mpi := run.facts[node][Mpi]).theirs:
        return replace(symptom, advice=f"Install the same Open MPI in {mpi.prefix} on every node.", root=True)
    packaged, directory = run.facts[node].distro.mpirun, program.rpartition("/")[0]
    if directory in ("", packaged.rpartition("/")[0]):
        is_passed_over = sh("[ -x {packaged} ] && [ ! /usr/bin/mpirun -ef {packaged} ]", packaged=packaged)
        if run.facts[node].distro.mpi_suffix and run.on(node, is_passed_over).ok:
            return replace(symptom, commands=(words("update-alternatives", "--set", "mpirun", packaged),), root=True)
        return damaged_package(run, node, symptom) or replace(
            symptom, advice="Install the same Open MPI on every node."
        )
    if explained := _from_path(run, node, symptom, directory):
        return explained
    if not run.managed:
        return replace(symptom, advice="Put the same Open MPI first on every node's PATH.", severity="warning")
    symptom = replace(symptom, advice=f"It comes before {packaged} on the PATH.", root=True)
    # The user's `mpirun` may be a link to anything, so root moves only what is a launcher by its name.
    rights = controlling_user(run, node, program)
    if rights == run.user or (rights == "root" and _LAUNCHER.fullmatch(program.rpartition("/")[2])):
        return replace(symptom, commands=(set_aside(rights, program),))
    return replace(symptom, advice=f"{symptom.advice} Take it off the PATH.")


CHECK = Check(
    "mpi",
    _launcher,
    stages=("packages",),
    order=130,
    blocks_training=True,
    supersedes=("mpi-missing", "mpi-versions-differ"),
)
