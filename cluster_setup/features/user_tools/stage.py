"""Put the users' commands on every node, the cluster's description on the head, and a greeting in logins."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from cluster_setup.client.description import DESCRIPTION, HEAD, Description
from cluster_setup.client.watcher.watcher import PROGRAM
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.names import fold
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Survey
from cluster_setup.features.conda.settings import CondaNodeSettings
from cluster_setup.features.jobs.describing import describe, outline
from cluster_setup.features.user_tools.resources import Program, Summary, preamble
from cluster_setup.features.user_tools.settings import has_user_tools
from cluster_setup.features.user_tools.survey import UserToolFacts, pythons

_GREETING = "/etc/profile.d/cluster-setup-greeting.sh"


def _program(context: NodeContext) -> Iterator[Resource]:
    wanted, candidates = has_user_tools(context.cluster), pythons(context.cluster)
    yield Program(PROGRAM, preamble(candidates) if wanted else None, pythons=candidates)
    yield File(HEAD, f"{context.cluster.head.label}\n" if wanted else None, membership=True)
    yield Summary(_GREETING, context.survey.once(_greeting) if wanted else None)


def _greeting(survey: Survey) -> str:
    """Return a script that shows an interactive login how to start."""
    cluster = survey.cluster.once(outline)
    env = "".join(f" --env {name}" for name in list(cluster.envs)[:1])
    program = f"--send train.py -- {'python' if env else 'python3'} train.py"
    lines = (
        f"Start a job:  cluster-setup run --name first{env} --nodes 1 --detach {program}",
        "Watch it:     cluster-setup logs --follow first",
        "What is free: cluster-setup status        More: cluster-setup --help",
    )
    if not cluster.slurm:
        lines = (f"Start a job:  cluster-setup run{env} {program}", "End it:       Ctrl-C", lines[2])
    greet = sh("printf '%s\\n' {lines}", lines=lines)
    return text_of(sh('case $- in *i*) [ -e ~/.hushlogin ] || [ "${USER:-}" = root ] || {greet} ;; esac', greet=greet))


def _description(context: NodeContext) -> Iterator[Resource]:
    if not (context.is_head and has_user_tools(context.cluster)):
        yield File(DESCRIPTION, None)
        return
    earlier, now = None, describe(context.survey)
    with suppress(ClusterSetupError):
        earlier = Description.from_json(context.facts.files.get(DESCRIPTION, ""))
    # A node that cannot be asked keeps the facts that the head has of it.
    known = {**(earlier.facts if earlier else {}), **now.facts}
    text = replace(now, facts={name: known[name] for name in now.nodes if name in known}).as_json()
    yield (Summary if earlier else File)(DESCRIPTION, text, membership=True)


def _packages(context: NodeContext) -> Iterator[str]:
    """Yield a Python for a node that will have none. A cluster that works is never made to depend on getting one."""
    gets_one = context.facts[UserToolFacts].has_python or context.node.settings[CondaNodeSettings].conda_installer
    if has_user_tools(context.cluster) and not (gets_one or context.facts.provisioned or context.cluster.bundle):
        yield from context.distro.packages_for("user-tools", context.facts.release)


def _without_python(survey: Survey) -> Iterator[str]:
    lacking = [node.name for node, facts in survey.present if facts.provisioned and not facts[UserToolFacts].has_python]
    if lacking and has_user_tools(survey.cluster):
        yield (
            f"Users cannot run `cluster-setup` on {fold(lacking)}, for lack of Python 3.10 or later. "
            "`--on` and `-i` work without. To get one, add python3 (on the RHEL family, python3.12) to `packages`, "
            "or set `conda_installer`."
        )


STAGE = Stage("tools", (_program, _description), _packages, limitations=_without_python)
