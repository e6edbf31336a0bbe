"""Running the checks, and filling in the grid of who passed what."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import gevent

from cluster_setup.checks.check import Check, Skipped, Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.results import Cell


def examine(exam: Exam, checks: Sequence[Check]) -> list[Cell]:
    """Run the checks at the same time, so that their time-outs overlap. The symptoms collect in `exam`."""
    running = [gevent.spawn(lambda check=check: list(check.run(exam))) for check in checks]
    try:
        gevent.joinall(running, raise_error=True)
    finally:
        gevent.killall(running)
    cells: list[Cell] = []
    for check, greenlet in zip(checks, running, strict=True):
        symptoms = [replace(each, check=check.name) for each in greenlet.value if isinstance(each, Symptom)]
        exam.symptoms += symptoms
        skips = [each for each in greenlet.value if isinstance(each, Skipped)]
        cells += grid_column(exam, check.name, symptoms, skips)
    return cells


def grid_column(exam: Exam, check: str, symptoms: Sequence[Symptom], skips: Sequence[Skipped] = ()) -> Iterator[Cell]:
    for node in exam.cluster.by_name:
        own = sorted((each for each in symptoms if node in each.nodes), key=lambda each: each.severity != "error")
        reasons = [skip.reason for skip in skips if node in skip.nodes]
        if own:
            yield Cell(check, node, "failed" if own[0].severity == "error" else "warning", own[0].cause)
        elif node not in exam.nodes or node in exam.lost:
            yield Cell(check, node, "skipped", "the node could not be examined")
        else:
            yield Cell(check, node, "skipped", reasons[0]) if reasons else Cell(check, node, "passed")
