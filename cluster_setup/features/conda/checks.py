"""Each conda environment activates and imports in the job user's login, with the same versions everywhere."""

import re
from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files

import gevent

from cluster_setup.core.diagnosis.check import PROVISION, Check, Diagnosis, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import login_lines
from cluster_setup.core.diagnosis.explain.paths import blocked_path, paths_in
from cluster_setup.core.diagnosis.explain.rights import controlling_user, set_aside
from cluster_setup.core.diagnosis.hooks import PUBLIC_TREES
from cluster_setup.core.diagnosis.pairs import outliers
from cluster_setup.core.remote import NodeError, Outcome, Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.results import Command
from cluster_setup.core.shell import Shell, keep_going, sh, sh_file, words
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.text import excerpt
from cluster_setup.features.conda import stage as conda
from cluster_setup.features.conda.settings import CondaSettings
from cluster_setup.features.conda.state import EnvLocation
from cluster_setup.features.conda.survey import CondaFacts
from cluster_setup.features.ssh import routes

_FRAMEWORKS = ("numpy", "torch", "tensorflow", "jax")


def _listing(run: CheckRun, place: EnvLocation) -> Script:
    """Prints the packages, and a digest of the files and the processor, which can make an import differ."""
    text = sh_file(__name__, "list_env.sh", env=place.path, home=sh("echo ~{user}", user=run.user))
    return Script(keep_going(text), 60, run.user)


def _importing(run: CheckRun, place: EnvLocation) -> Shell:
    env = run.settings[CondaSettings].conda_envs[place.name]
    named = (
        re.split(r"[^\w.-]", spec.rpartition("::")[2])[0].lower().replace("-", "_")
        for spec in (*env.packages, *env.pip)
    )
    likely = (name for name in dict.fromkeys([*_FRAMEWORKS, *named]) if name.isidentifier() and name not in env.imports)
    modules = [*(f"{name}?" for name in likely), *env.imports]
    program = files(__package__).joinpath("agents/imports.py").read_text()
    # A cluster that others built need not have conda in every login.
    source = sh(":") if run.managed else sh(". {prefix}/etc/profile.d/conda.sh", prefix=place.prefix)
    return sh(
        """{source} && conda activate {env} || exit
        echo activated=yes; [ -e {env}/bin/python ] || { echo imported=yes; exit; }
        python -B -c {program} {modules}""",
        source=source,
        env=place.path,
        program=program,
        modules=modules,
    )


def _environments(run: CheckRun) -> Observations:
    logins, skipped = routes.in_logins(run)
    yield skipped
    for name in run.settings[CondaSettings].conda_envs:
        yield from _environment(run, EnvLocation(run.settings[CondaSettings].conda_prefix, name), logins)


def _environment(run: CheckRun, place: EnvLocation, logins: dict[str, dict[str, str]]) -> Observations:
    importing = _importing(run, place)

    def import_on(nodes: Iterable[str]) -> dict[str, Outcome]:
        return routes.ask_in_logins(run, lambda _: importing, nodes, 120)

    first = gevent.spawn(import_on, list(logins)[:1])  # It takes longest, and is needed whatever the listings say.
    listings = {node: fields(outcome.stdout) for node, outcome in run.ask(_listing(run, place), logins).items()}
    # In a hurry, one node stands for all whose files and variables are the same.
    stands_for = {
        node: f"{said.get('files')} {logins[node]['python']}" if run.quick else node for node, said in listings.items()
    }
    chosen = {key: node for node, key in reversed(stands_for.items())}
    tried = import_on(set(chosen.values()) - set(list(logins)[:1])) | first.get()
    outcomes = {node: tried[chosen[key]] for node, key in stands_for.items() if chosen[key] in tried}
    working = {node: fields(outcome.stdout) for node, outcome in outcomes.items() if "imported=yes" in outcome.stdout}

    for node in outcomes.keys() - working.keys():
        yield _out_of_reach(run, node, place) or _broken(run, node, place, outcomes[node], next(iter(working), None))
    for platform in {run.facts[node].platform for node in working}:
        versions = {
            node: frozenset(listings[node].get("packages", "").split())
            | {
                f"{key.partition(':')[2]} {value}"
                for key, value in said.items()
                if key.startswith(("version:", "origin:"))
            }
            for node, said in working.items()
            if run.facts[node].platform == platform
        }
        # In a tie, a node that is as we left it is right.
        good, different = outliers(
            dict(sorted(versions.items(), key=lambda item: not run.facts[item[0]][CondaFacts].envs[place.name].intact))
        )
        for node in different:
            only = {node: versions[node] - versions[good], good: versions[good] - versions[node]}
            evidence = "\n".join(
                f"only on {each}: {', '.join(sorted(items)[:6])}" for each, items in only.items() if items
            )
            symptom = Symptom("version-skew", (node,), f"the environment {place.name} differs from {good}'s", evidence)
            yield _shadowed(
                run,
                place,
                {key: origin for key, origin in working[node].items() if origin != working[good].get(key)},
                symptom,
            ) or _restore(run, node, place, good, symptom)


def _out_of_reach(run: CheckRun, node: str, place: EnvLocation) -> Symptom | Skipped | None:
    """What `provision` would refuse. Where drift is judged, it has said so already."""
    finding = None
    if (
        run.settings[CondaSettings].conda_envs[place.name].existing
        and not run.facts[node][CondaFacts].envs[place.name].packages
    ):
        finding = conda.missing(place, node)
    elif readable := conda.readable(run.cluster):
        try:
            readable.compare(run.on(node, readable.probe().text).stdout)
        except NodeError as error:
            finding = error.finding(node)
    if finding and run.managed and conda.has_own_conda(NodeContext(run.survey, run.cluster.by_name[node])):
        return Skipped([node], finding.cause)
    return Symptom.of(finding) if finding else None


def _broken(run: CheckRun, node: str, place: EnvLocation, outcome: Outcome, good: str | None) -> Symptom:
    said, error = fields(outcome.stdout), excerpt(outcome.stderr, 6) or outcome.complaint
    module = next((key.partition(":")[2] for key in reversed(said) if key.startswith("origin:")), "Python")
    what = f"{module} does not load in" if "activated" in said else f"{run.user} cannot activate"
    cause = f"{what} the environment {place.name}"
    symptom = Symptom("env-broken" if "activated" in said else "env-inactive-remote", (node,), cause, error)
    needed = [f"{place.prefix}/etc/profile.d/conda.sh", f"{place.prefix}/bin/conda", f"{place.path}/bin/python"]
    if blocked := blocked_path(run, node, run.user, [*needed, *paths_in(outcome.stderr)], cause, error):
        return blocked
    if "conda: command not found" in error:
        advice = f"~{run.user}/.bashrc must source {needed[0]} before it returns for shells that are not interactive."
        return replace(symptom, advice=advice)
    editable = any(step.editable for step in run.settings[CondaSettings].conda_envs[place.name].steps)
    if editable and said.get(f"origin:{module}", "").startswith(tuple(run.cluster.shared_paths)):
        return replace(symptom, advice=f"It is installed editable, so mend {said[f'origin:{module}']}.", root=True)
    if shadowed := _shadowed(run, place, {f"origin:{module}": said.get(f"origin:{module}", "")}, symptom):
        return shadowed
    pattern = rf"\b({routes.PYTHON_VARIABLES})="
    harmless = {line.text for line in login_lines(run, good, pattern)} if good else set()
    if lines := [line for line in login_lines(run, node, pattern) if line.text not in harmless]:
        evidence, commands = "\n".join([error, *map(str, lines)]), tuple(line.comment_out for line in lines)
        return replace(
            symptom,
            cause=f"{cause}, with the variable at {lines[0].place}",
            evidence=evidence,
            commands=commands,
            root=True,
        )
    return _restore(run, node, place, good, symptom)


def _shadowed(run: CheckRun, place: EnvLocation, said: dict[str, str], symptom: Symptom) -> Symptom | None:
    """The user's Python can claim any origin, so the module is set aside with the user's rights or by hand."""
    for key, origin in said.items():
        if key.startswith("origin:") and origin.startswith("/") and not origin.startswith(f"{place.path}/"):
            path = origin.removesuffix("/__init__.py")
            cause = f"{symptom.cause}: {key.partition(':')[2]} comes from {origin}, outside the environment"
            if controlling_user(run, symptom.nodes[0], path) != run.user:
                advice = f"Take {path} off the job user's Python path, or rename it."
                return replace(symptom, cause=cause, advice=advice, root=True)
            return replace(symptom, cause=cause, commands=(set_aside(run.user, path),), root=True)
    return None


def _restore(run: CheckRun, node: str, place: EnvLocation, good: str | None, symptom: Symptom) -> Symptom:
    if run.settings[CondaSettings].conda_envs[place.name].existing:
        how = f"Make it like {good}'s" if good else "Mend it"
        return replace(symptom, advice=f"{how}. It is marked `existing`, so `provision` will not change it.")
    if run.managed:
        return replace(symptom, commands=(place.invalidate, PROVISION))
    if good is None:
        return replace(symptom, advice=f"Build {place.path} again.")
    if any(controlling_user(run, each, f"{place.path}/conda-meta") != "root" for each in (good, node)):
        return replace(symptom, advice=f"As its owner, copy {place.path} from {good}.")
    copy = words("rsync", "-aH", "--delete", f"{place.path}/", f"{run.label(node)}:{place.path}/")
    return replace(symptom, commands=(Command((good,), copy),))


CHECK = Check(
    "envs",
    _environments,
    needs=("accounts", "scratch", "shares", "devices"),
    stages=("conda", "mpi"),
    applies=lambda survey: survey.settings[CondaSettings].conda_envs,
    order=160,
)


DIAGNOSIS = Diagnosis((CHECK,), hooks=(PUBLIC_TREES.add(lambda run: [run.settings[CondaSettings].conda_prefix]),))
