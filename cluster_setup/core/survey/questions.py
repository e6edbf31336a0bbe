"""The scripts of a survey. They only read, and need nothing that a bare node lacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.paths import HOSTFILE, USERS
from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.remote.batch import in_one_piece
from cluster_setup.core.resources.downloads import CACHE
from cluster_setup.core.resources.resource import NOTHING
from cluster_setup.core.shell import Shell, lines, sh, sh_file
from cluster_setup.core.shell.sections import SECTION
from cluster_setup.core.survey.facts import Facts


@dataclass(frozen=True)
class Answers:
    """All that one node has said in the survey."""

    cluster: Cluster
    node: Node
    facts: Facts
    """Those that belong to no feature."""
    said: Mapping[str, str]
    """The text of each section, with its white space collapsed."""
    outcomes: Mapping[str, Outcome]
    """Of each script, by its name."""


@dataclass(frozen=True, kw_only=True)
class Questions:
    """One feature's part of the survey."""

    read: Callable[[Answers], object]
    """Returns the feature's facts, which are then found as `facts[TheirType]`."""
    sections: Shell = NOTHING
    """Quick questions, each after `section NAME`. They become a part of node/system.sh, and have its functions."""
    scripts: Callable[[Cluster, Node], Mapping[str, Script]] = lambda cluster, node: {}
    """Questions that need their own user, time limit or exit status, by name."""
    records: Callable[[Cluster], Mapping[str, Script]] = lambda cluster: {}
    """Scripts that print the head's files which list the nodes, by file. They stand in for nodes that are down."""


def questions(cluster: Cluster, node: Node) -> dict[str, Script]:
    """Return every script that the node is asked, by name."""
    asked = dict(cluster.once(_for_every_node))
    for each in (feature.questions for feature in cluster.features if feature.questions):
        asked |= each.scripts(cluster, node)
        if node == cluster.head:
            asked |= {f"file {file}": script for file, script in each.records(cluster).items()}
    return asked


def named(kind: str, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """Return the outcomes of the scripts that are called "KIND NAME", by NAME."""
    return {name.removeprefix(f"{kind} "): each for name, each in outcomes.items() if name.startswith(f"{kind} ")}


def _for_every_node(cluster: Cluster) -> dict[str, Script]:
    features = lines(*(feature.questions.sections for feature in cluster.features if feature.questions))
    system = lines(SECTION, sh_file(__name__, "system.sh", cache=CACHE, hostfile=HOSTFILE, ask_features=features))
    accounts = sh(
        r"{ grep -sv '^#' {earlier} || true; } | xargs getent passwd {names}",
        earlier=USERS,
        names=(*cluster.logins, *cluster.service_accounts),
    )
    return {"system": Script(in_one_piece(system), timeout=60), "accounts": Script(accounts)}
