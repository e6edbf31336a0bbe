"""Whether a node has conda, and the state of each environment."""

from collections.abc import Mapping
from dataclasses import dataclass

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import sh
from cluster_setup.core.survey.questions import Answers, Questions, named
from cluster_setup.features.conda.settings import CondaSettings, environments_of
from cluster_setup.features.conda.state import EnvLocation, EnvState


@dataclass(frozen=True)
class CondaFacts:
    has_conda: bool
    envs: Mapping[str, EnvState]


def _scripts(cluster: Cluster, node: Node) -> dict[str, Script]:
    prefix = cluster.settings[CondaSettings].conda_prefix
    envs = {f"env {name}": EnvLocation(prefix, name).probe() for name in environments_of(cluster)}
    return {"conda": Script(sh("test -x {prefix}/bin/conda", prefix=prefix)), **envs}


def _read(answers: Answers) -> CondaFacts:
    envs = {name: EnvState.parse(each.stdout) for name, each in named("env", answers.outcomes).items()}
    return CondaFacts(answers.outcomes["conda"].ok, envs)


QUESTIONS = Questions(read=_read, scripts=_scripts)
