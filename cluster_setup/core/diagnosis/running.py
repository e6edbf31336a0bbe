"""Running the checks, and filling in the grid of who passed what."""

import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gevent.pool import Pool

from cluster_setup.core.diagnosis.check import Check, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.results import Cell


def run_checks(run: CheckRun, checks: Sequence[Check]) -> list[Cell]:
    """Run the checks at the same time, so that their time-outs overlap. The symptoms collect in `run`."""
    cells: list[Cell] = []
    for check, observed in zip(checks, Pool().map(partial(_observe, run), checks), strict=True):
        symptoms = [replace(each, check=check.name) for each in observed if isinstance(each, Symptom)]
        run.symptoms += symptoms
        skips = [each for each in observed if isinstance(each, Skipped)]
        cells += grid_column(run, check.name, symptoms, skips)
    return cells


def _observe(run: CheckRun, check: Check) -> list[Symptom | Skipped]:
    """Run one check. If a sick node's answer makes it raise, report an error, so that the other checks still count."""
    observed: list[Symptom | Skipped] = []
    try:
        observed.extend(check.run(run))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        evidence = f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
        advice = "Fix any other fault and verify again. If this error remains, report it as a bug."
        observed.append(Symptom("check-incomplete", (), f"the check {check.name} could not finish", evidence, advice))
        observed.append(Skipped(run.nodes, "the check could not finish"))
    return observed


def grid_column(
    run: CheckRun, check: str, symptoms: Sequence[Symptom], skips: Sequence[Skipped] = ()
) -> Iterator[Cell]:
    """Yield one check's result for each node of the inventory."""
    for node in run.cluster.by_name:
        own = sorted((each for each in symptoms if node in each.nodes), key=lambda each: each.severity != "error")
        reasons = [skip.reason for skip in skips if node in skip.nodes]
        if own:
            yield Cell(check, node, "failed" if own[0].severity == "error" else "warning", own[0].cause)
        elif node not in run.nodes or node in run.lost:
            yield Cell(check, node, "skipped", "the node could not be examined")
        else:
            yield Cell(check, node, "skipped", reasons[0]) if reasons else Cell(check, node, "passed")
