"""The scripts of a survey. They only read, and need nothing that a bare node lacks."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cluster_setup.core.hooks import Hook, require_distinct
from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.paths import HOSTFILE, USERS
from cluster_setup.core.remote import Outcome, Remote, Script
from cluster_setup.core.remote.batch import buffered
from cluster_setup.core.resources.downloads import CACHE
from cluster_setup.core.resources.resource import NOTHING
from cluster_setup.core.shell import Shell, lines, sh, sh_file
from cluster_setup.core.shell.sections import SECTION
from cluster_setup.core.survey.facts import Facts

Lookup = Callable[[Cluster, Remote, Callable[[str], None]], Cluster]
"""Asks the head for something, and returns the cluster with that added. Its last argument takes notes for the user."""

HEAD_LOOKUPS: Hook[Cluster, Lookup] = Hook()
"""What the survey's questions depend on, and only the head can tell. Each costs a round trip before the survey."""


@dataclass(frozen=True)
class Answers:
    """One node's output from the survey, from which each feature reads its facts."""

    cluster: Cluster
    node: Node
    facts: Facts
    """The node's general facts, without any feature's."""
    sections: Mapping[str, str]
    """The text of each section, with its white space collapsed."""
    outcomes: Mapping[str, Outcome]
    """The outcome of each script, by its name."""


@dataclass(frozen=True, kw_only=True)
class Questions:
    """One feature's part of the survey."""

    read: Callable[[Answers], object]
    """Returns the feature's facts, which are then found as `facts[TheirType]`."""
    sections: Shell = NOTHING
    """Quick questions, each after `section NAME`. They become part of node/system.sh, and can use its functions."""
    scripts: Callable[[Cluster, Node], Mapping[str, Script]] = lambda cluster, node: {}
    """Returns the questions that need their own user, time limit or exit status, by name."""
    records: Callable[[Cluster], Mapping[str, Script]] = lambda cluster: {}
    """Returns scripts that print the head's lists of nodes, by file. Nodes that are down keep their entries there."""


def questions(cluster: Cluster, node: Node) -> dict[str, Script]:
    """Return every script that the node is asked, by name."""
    scripts = list(cluster.once(_for_every_node).items())
    for part in (feature.questions for feature in cluster.features if feature.questions):
        scripts += part.scripts(cluster, node).items()
        if node == cluster.head:
            scripts += ((f"file {file}", script) for file, script in part.records(cluster).items())
    require_distinct("survey script", (name for name, _ in scripts))
    return dict(scripts)


def named(kind: str, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """Return the outcomes of the scripts that are called "KIND NAME", by NAME."""
    return {name.removeprefix(f"{kind} "): each for name, each in outcomes.items() if name.startswith(f"{kind} ")}


def _for_every_node(cluster: Cluster) -> dict[str, Script]:
    features = lines(*(feature.questions.sections for feature in cluster.features if feature.questions))
    system = lines(SECTION, sh_file(__name__, "system.sh", cache=CACHE, hostfile=HOSTFILE, ask_features=features))
    require_distinct("survey section", re.findall(r"(?m)^section ([\w-]+)", system))
    accounts = sh(
        r"{ grep -sv '^#' {earlier} || true; } | xargs getent passwd {names}",
        earlier=USERS,
        names=(*cluster.logins, *cluster.service_accounts),
    )
    return {"system": Script(buffered(system), timeout=60), "accounts": Script(accounts)}
