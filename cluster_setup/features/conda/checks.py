"""Checks that each conda environment activates and imports in the job user's login, alike on every node."""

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
from cluster_setup.core.diagnosis.hooks import PRIVATE_NAMES, PUBLIC_TREES
from cluster_setup.core.diagnosis.pairs import outliers
from cluster_setup.core.remote import NodeError, Outcome, Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.results import Command
from cluster_setup.core.shell import Shell, keep_going, sh, sh_file, words
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.text import excerpt
from cluster_setup.features.conda.obstacles import BrokenCondarc
from cluster_setup.features.conda.settings import CondaSettings, has_own_conda
from cluster_setup.features.conda.stage import access_check, missing_environment
from cluster_setup.features.conda.state import EnvLocation
from cluster_setup.features.conda.survey import CondaFacts
from cluster_setup.features.ssh import routes

_FRAMEWORKS = ("numpy", "torch", "tensorflow", "jax")


def _list_script(run: CheckRun, place: EnvLocation) -> Script:
    """Return a script that prints the packages, and a digest of what can make imports differ: files and processor."""
    text = sh_file(__name__, "list_env.sh", env=place.path, home=sh("echo ~{user}", user=run.user))
    return Script(keep_going(text), 60, run.user)


def _import_script(run: CheckRun, place: EnvLocation) -> Shell:
    """Return shell text that activates the environment, and imports its `imports` and any likely modules."""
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
        program={program}  # If Python dies of a signal, the shell prints the next line.
        python -B -c "$program" {modules}""",
        source=source,
        env=place.path,
        program=program,
        modules=modules,
    )


def _environments(run: CheckRun) -> Observations:
    logins, skipped = routes.login_fields(run)
    yield skipped
    settings = run.settings[CondaSettings]
    for name, env in settings.conda_envs.items():
        holders = {node: login for node, login in logins.items() if env.is_on(node)}
        yield from _environment(run, EnvLocation(settings.conda_prefix, name), holders)


def _environment(run: CheckRun, place: EnvLocation, logins: dict[str, dict[str, str]]) -> Observations:
    script = _import_script(run, place)

    def import_on(nodes: Iterable[str]) -> dict[str, Outcome]:
        return routes.ask_in_logins(run, lambda _: script, nodes, 120)

    first = gevent.spawn(import_on, list(logins)[:1])  # It takes longest, and is needed whatever the listings say.
    listings = {node: fields(outcome.stdout) for node, outcome in run.ask(_list_script(run, place), logins).items()}
    # With --quick, one node stands for all whose files and variables are the same.
    stands_for = {
        node: f"{values.get('files')} {logins[node]['python']}" if run.quick else node
        for node, values in listings.items()
    }
    chosen = {key: node for node, key in reversed(stands_for.items())}
    tried = import_on(set(chosen.values()) - set(list(logins)[:1])) | first.get()
    outcomes = {node: tried[chosen[key]] for node, key in stands_for.items() if chosen[key] in tried}
    working = {node: fields(outcome.stdout) for node, outcome in outcomes.items() if "imported=yes" in outcome.stdout}

    for node in outcomes.keys() - working.keys():
        yield _unavailable(run, node, place) or _broken(run, node, place, outcomes[node], next(iter(working), None))
    for platform in {run.facts[node].platform for node in working}:
        versions = {
            node: frozenset(listings[node].get("packages", "").split())
            | {
                f"{key.partition(':')[2]} {value}"
                for key, value in values.items()
                if key.startswith(("version:", "origin:"))
            }
            for node, values in working.items()
            if run.facts[node].platform == platform
        }
        # In a tie, a node whose environment is as we built it is right.
        good, different = outliers(
            dict(sorted(versions.items(), key=lambda item: not run.facts[item[0]][CondaFacts].envs[place.name].intact))
        )
        for node in different:
            only = {node: versions[node] - versions[good], good: versions[good] - versions[node]}
            evidence = "\n".join(
                f"only on {each}: {', '.join(sorted(items)[:6])}" for each, items in only.items() if items
            )
            symptom = Symptom("version-skew", (node,), f"the environment {place.name} differs from {good}'s", evidence)
            differing = {key: value for key, value in working[node].items() if value != working[good].get(key)}
            yield _shadowed(run, place, differing, symptom) or _restore(run, node, place, good, symptom)


def _unavailable(run: CheckRun, node: str, place: EnvLocation) -> Symptom | Skipped | None:
    """Report an environment that `provision` would refuse. Skip it where the drift check has reported it already."""
    finding = None
    env, state = run.settings[CondaSettings].conda_envs[place.name], run.facts[node][CondaFacts].envs[place.name]
    if env.existing and not state.packages:
        finding = missing_environment(place, node)
    elif readable := access_check(run.cluster):
        try:
            readable.compare(run.on(node, readable.probe().text).stdout)
        except NodeError as error:
            finding = error.finding(node)
    if finding and run.managed and has_own_conda(NodeContext.of(run.survey, node)):
        return Skipped([node], finding.cause)
    return Symptom.of(finding) if finding else None


def _broken_condarc(run: CheckRun, node: str, prefix: str) -> Symptom | None:
    """Return a symptom if one of the configuration files that the job user's conda reads is malformed."""
    obstacle = BrokenCondarc(prefix, run.facts[node].accounts[run.user].home, run.user)
    for found in filter(None, map(obstacle.judge, run.on(node, obstacle.search(), run.user).stdout.splitlines())):
        commands = tuple(filter(None, [found.command]))
        return Symptom(found.id, (node,), found.cause, advice=found.advice, commands=commands, is_cause=True)
    return None


def _broken(run: CheckRun, node: str, place: EnvLocation, outcome: Outcome, good: str | None) -> Symptom:
    """Explain why the environment does not activate or import. `good` is a node on which it works, if any."""
    values, error = fields(outcome.stdout), excerpt(outcome.stderr, 6) or outcome.complaint
    module = next((key.partition(":")[2] for key in reversed(values) if key.startswith("origin:")), "Python")
    what = f"{module} does not load in" if "activated" in values else f"{run.user} cannot activate"
    cause = f"{what} the environment {place.name}"
    symptom = Symptom("env-broken" if "activated" in values else "env-inactive-remote", (node,), cause, error)
    needed = [f"{place.prefix}/etc/profile.d/conda.sh", f"{place.prefix}/bin/conda", f"{place.path}/bin/python"]
    if blocked := blocked_path(run, node, run.user, [*needed, *paths_in(outcome.stderr)], cause, error):
        return blocked
    if "conda: command not found" in error:
        advice = f"~{run.user}/.bashrc must source {needed[0]} before it returns for shells that are not interactive."
        return replace(symptom, advice=advice)
    if "activated" not in values and (broken := _broken_condarc(run, node, place.prefix)):
        return broken
    editable = any(step.editable for step in run.settings[CondaSettings].conda_envs[place.name].steps)
    origin = values.get(f"origin:{module}", "")
    if editable and origin.startswith(tuple(run.cluster.shared_paths)):
        return replace(symptom, advice=f"{module} is installed editable, so repair {origin}.", is_cause=True)
    if shadowed := _shadowed(run, place, {f"origin:{module}": origin}, symptom):
        return shadowed
    pattern = rf"\b({routes.PYTHON_VARIABLES})="
    harmless = {line.text for line in login_lines(run, good, pattern)} if good else set()
    if lines := [line for line in login_lines(run, node, pattern) if line.text not in harmless]:
        evidence, commands = "\n".join([error, *map(str, lines)]), tuple(line.comment_out for line in lines)
        cause += f", with the variable at {lines[0].place}"
        return replace(symptom, cause=cause, evidence=evidence, commands=commands, is_cause=True)
    return _restore(run, node, place, good, symptom)


def _shadowed(run: CheckRun, place: EnvLocation, values: dict[str, str], symptom: Symptom) -> Symptom | None:
    """Blame a module that comes from outside the environment, if there is one.

    The user's Python can claim any origin, so the module is set aside with the user's rights, or by hand.
    """
    for key, origin in values.items():
        if key.startswith("origin:") and origin.startswith("/") and not origin.startswith(f"{place.path}/"):
            path = origin.removesuffix("/__init__.py")
            cause = f"{symptom.cause}: {key.partition(':')[2]} comes from {origin}, outside the environment"
            if controlling_user(run, symptom.nodes[0], path) != run.user:
                advice = f"Take {path} off the job user's Python path, or rename it."
                return replace(symptom, cause=cause, advice=advice, is_cause=True)
            return replace(symptom, cause=cause, commands=(set_aside(run.user, path),), is_cause=True)
    return None


def _restore(run: CheckRun, node: str, place: EnvLocation, good: str | None, symptom: Symptom) -> Symptom:
    """Add to the symptom the fix that restores the environment, from `good` if there is such a node."""
    if run.settings[CondaSettings].conda_envs[place.name].existing:
        how = f"Make the environment like {good}'s" if good else "Repair the environment"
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
    concerns=r"python|conda|site-packages|PATH|LD_|OMP_|MKL_|\.so\b",
)
DIAGNOSIS = Diagnosis(
    (CHECK,),
    hooks=(
        PUBLIC_TREES.add(lambda run: [run.settings[CondaSettings].conda_prefix]),
        PRIVATE_NAMES.always("condarc", ".condarc", "condarc.d", ".condarc.d"),
    ),
)
