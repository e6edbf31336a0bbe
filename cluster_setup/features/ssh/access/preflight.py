"""Work out, before any change, whether each user will get from node to node with the key that we install.

The site's rules are only read. A refusal stops the run if the run could not succeed, and is otherwise a warning.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Literal

from cluster_setup.core.feature import stages_of
from cluster_setup.core.names import first_few
from cluster_setup.core.plan import Plan
from cluster_setup.core.remote import Fleet, NodeError, Remote
from cluster_setup.core.resources.resource import NOTHING
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey import Survey
from cluster_setup.core.survey.answers import parsing
from cluster_setup.features.ssh.access.gate import Gate
from cluster_setup.features.ssh.access.login import Denial, Login
from cluster_setup.features.ssh.logins import needs_job
from cluster_setup.features.ssh.survey import SshFacts
from cluster_setup.features.users.stage import planned_account

_MAX_SOURCES = 8
"""From how many nodes each node is judged, besides those that copy from it. All pairs would take quadratic time."""
_OURS_TO_SET = ("permitrootlogin", "pubkeyauthentication")
"""The settings that the stage writes. Only a Match block can override them."""

_Severity = Literal["error", "warning"]


def refused_logins(survey: Survey, fleet: Fleet, plans: Mapping[str, Plan], runs_job: bool) -> Iterator[Finding]:
    """Yield a finding for each rule or state of a node that will keep a user out."""
    copiers: dict[str, list[str]] = defaultdict(list)
    for name, plan in plans.items():
        for address in {each.resource.copies_from() for each in plan.pending} - {None, survey.facts[name].address}:
            copiers[address or ""].append(name)

    def judge(node: Remote) -> list[Finding]:
        context = NodeContext.of(survey, node.name)
        with parsing("the questions about logins"):
            return list(_findings(context, fleet, copiers[context.facts.address][:1], runs_job))

    names = [name for name in plans if name in survey.targets and survey.facts[name][SshFacts].sshd_error is None]
    found, errors = fleet.each(names if len(survey.facts) > 1 else (), judge)
    yield from (finding for findings in found.values() for finding in findings)
    yield from (replace(error, severity="warning").finding(name) for name, error in errors.items())


def _denials(context: NodeContext, node: Remote, sources: list[str]) -> dict[str, dict[Denial, set[str]]]:
    """Return, for each user, the denials worth reporting, with the nodes from which each is met."""
    planned = {user: plan for user in context.cluster.logins if (plan := planned_account(context, user))}
    new = [plan for user, plan in planned.items() if user not in context.facts.accounts]
    gate = Gate(node.batch, context.facts, planned, new)
    if not gate.has_answered:
        cause, fix = "it is not known whom sshd will let in", "Run `cluster-setup verify`, which tries the logins."
        raise NodeError(cause, gate.outcome.complaint, fix, id="probe-failed")
    logins: dict[Login, str] = {}
    for user, plan in planned.items():
        if needs_job(context.survey, node.name, user):
            continue
        account = gate.after(user, plan)
        account = replace(account, has_shell=account.has_shell or _will_install(context, account.shell))
        logins |= {gate.login(account, context.survey.facts[source].address): source for source in sources}
    met: dict[str, dict[Denial, set[str]]] = defaultdict(lambda: defaultdict(set))
    for login, denials in gate.denials(list(logins)).items():
        for denial in denials:
            if _matters(context, login.account.name, denial):
                # Its commands name the user. Without them it is the same for all who meet it.
                met[login.account.name][replace(denial, edit="", command=NOTHING)].add(logins[login])
    return met


def _findings(context: NodeContext, fleet: Fleet, copiers: list[str], runs_job: bool) -> Iterator[Finding]:
    sources = list(dict.fromkeys([*_sources(context), *copiers]))
    refused: dict[tuple[Denial, _Severity], list[str]] = defaultdict(list)
    for user, met in _denials(context, fleet[context.node.name], sources).items():
        needed = {each: _needed_from(context, user, each, copiers, runs_job) & met[each] for each in met}
        if (origins := set().union(*needed.values())) and _gets_in(context, fleet[min(origins)], user):
            continue
        for denial in met:
            refused[denial, "error" if needed[denial] else "warning"].append(user)
    for (denial, severity), names in refused.items():
        yield _finding(context.node.name, names, denial, severity)


def _sources(context: NodeContext) -> list[str]:
    return context.survey.once(_sources_by_node)[context.node.name]


def _sources_by_node(survey: Survey) -> dict[str, list[str]]:
    """Return, for each node, the head and then the nodes that come after it."""
    names = [node.name for node, _ in survey.present]
    sources = {}
    for at, name in enumerate(names):
        following = (names[(at + step) % len(names)] for step in range(1, _MAX_SOURCES + 1))
        sources[name] = [each for each in dict.fromkeys([names[0], *following]) if each != name][:_MAX_SOURCES]
    return sources


def _will_install(context: NodeContext, shell: str) -> bool:
    packages = (name for stage in stages_of(context.cluster.features) for name in stage.packages(context))
    return any(PurePosixPath(shell).name in name for name in packages)


def _is_new(context: NodeContext, user: str) -> bool:
    """Return whether this run is the one that sets up the user's logins on the node."""
    return not context.facts.provisioned or user not in context.facts[SshFacts].user_keys


def _matters(context: NodeContext, user: str, denial: Denial) -> bool:
    """Return whether to report the denial. A doubt is raised only once, since the logins may have worked since."""
    is_overridden = denial.keyword in _OURS_TO_SET and not denial.in_match
    return not is_overridden and (denial.is_certain or _is_new(context, user))


def _needed_from(context: NodeContext, user: str, denial: Denial, copiers: list[str], runs_job: bool) -> set[str]:
    """Return the nodes from which the run fails if it meets the denial."""
    if not denial.is_certain:
        return set()
    # Where the job user's logins were set up before, the site has closed them since. That must not prevent a repair.
    starts_jobs = runs_job and user == context.cluster.job_user and context.computes and _is_new(context, user)
    needed = {context.cluster.head.name} if starts_jobs else set()
    if user == "root":
        needed |= {*copiers, *(_sources(context)[:1] if denial.keyword in _OURS_TO_SET else ())}
    return needed


def _gets_in(context: NodeContext, source: Remote, user: str) -> bool:
    """Try the login as it is today, since the site may have given the user another way in. Nothing is remembered."""
    if user not in context.facts.accounts or user not in context.survey.facts[source.name].accounts:
        return False
    login = sh(
        "ssh -nax -o BatchMode=yes -o ConnectTimeout=10 -o ControlPath=none -o StrictHostKeyChecking=no"
        " -o UserKnownHostsFile=/dev/null -p {port} {address} 'echo logged$((1 + 1))in'",
        port=context.facts.ssh_port,
        address=context.facts.address,
    )
    return "logged2in" in source.run(login, timeout=20, user=user).stdout


def _finding(node: str, users: list[str], denial: Denial, severity: _Severity) -> Finding:
    who = first_few(users, 5)
    advice = denial.advice.replace("USER", users[0]) + (" Do the same for the others." if len(users) > 1 else "")
    reload = " Then reload sshd." if denial.keyword else ""
    effects = [
        *(["As root, nodes pass on downloads, environments and images."] if "root" in users else []),
        *(["mpirun and other launchers start ranks by such logins."] if users != ["root"] else []),
    ]
    return Finding(
        id=denial.id,
        severity=severity,
        nodes=(node,),
        cause=f"{who} {'will' if denial.is_certain else 'may'} not get in from other nodes: {denial.why}",
        evidence="\n".join(effects),
        fix=f"{advice}{reload} cluster-setup leaves that decision to you.",
    )
