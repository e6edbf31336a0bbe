"""Keeping the lock file in step with the environments that were built."""

from collections.abc import Collection, Iterator
from pathlib import Path

from pydantic import ValidationError

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.remote import Fleet, NodeError, Remote
from cluster_setup.core.results import Finding, Report
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey import Survey
from cluster_setup.features.conda import pins as env_pins
from cluster_setup.features.conda import stage as conda
from cluster_setup.features.conda.lock_file import Pins, read_lock_file
from cluster_setup.features.conda.request import Request
from cluster_setup.features.conda.settings import CondaSettings, environments_of
from cluster_setup.features.conda.state import EnvLocation


def update_lock_file(survey: Survey, fleet: Fleet, lost: Collection[str], report: Report) -> None:
    """Pin each built environment that the file does not describe yet."""
    if not (path := survey.settings[CondaSettings].lock_file):
        return
    for node, place, request in list(_unpinned(survey, lost)):
        platform = survey.facts[node].platform
        try:
            _write(path, place.name, platform, _read(survey.cluster, fleet[node], place, request))
        except NodeError as error:
            cause = f"the environment {place.name} could not be pinned: {error.cause}"
            report.findings.append(
                Finding(id="lock-file-stale", nodes=(node,), cause=cause, evidence=error.evidence, fix=error.fix)
            )
        else:
            report.notes.append(f"{path} now pins the environment {place.name} for {platform}.")


def _unpinned(survey: Survey, lost: Collection[str]) -> Iterator[tuple[str, EnvLocation, Request]]:
    """Each with the node whose environment the others have copied."""
    kinds = {facts.platform: node for node, facts in reversed(survey.present)}
    for node in kinds.values():
        context = NodeContext(survey, node)
        for place, request in conda.requests(context, environments_of(survey.cluster)):
            origin, contents = conda.origin_of(context, place.name, request)
            if contents and not request.pins and origin.name not in lost:
                yield origin.name, place, request


def _read(cluster: Cluster, node: Remote, place: EnvLocation, request: Request) -> Pins:
    said = node.check(env_pins.question(place.prefix, place.path), timeout=120)
    try:
        return env_pins.answer(said, request.key, environments_of(cluster)[place.name].pip_steps)
    except ValidationError:
        fix = "Take its packages from channels that are reached by http, https or a path, or unset `lock_file`."
        raise NodeError("one of its packages has no URL that could be fetched again", fix=fix) from None


def _write(path: Path, name: str, platform: str, pins: Pins) -> None:
    try:
        read_lock_file(path).with_entry(name, platform, pins).write(path)
    except OSError as error:
        fix = "Let the controller write there, then provision again."
        raise NodeError(f"{path} cannot be written", error.strerror or "", fix) from None
