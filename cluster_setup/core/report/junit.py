"""JUnit XML: a suite for each check, and a case for each node."""

from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cluster_setup.core.results import Cell, Report
from cluster_setup.core.text import printable


def as_junit(report: Report) -> str:
    root = Element("testsuites", {"name": "cluster-setup verify", **_counts(report.checks)})
    for check, group in groupby(report.checks, lambda cell: cell.check):
        cells = list(group)
        suite = SubElement(root, "testsuite", {"name": check, **_counts(cells)})
        for cell in cells:
            case = SubElement(suite, "testcase", classname=check, name=cell.node)
            if cell.status == "failed":
                SubElement(case, "failure", message=printable(cell.reason)).text = _details(report, cell)
            elif cell.status == "skipped":
                SubElement(case, "skipped", message=printable(cell.reason))
            elif cell.status == "warning":
                SubElement(case, "system-out").text = _details(report, cell)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _counts(cells: list[Cell]) -> dict[str, str]:
    statuses = [cell.status for cell in cells]
    return {
        "tests": str(len(cells)),
        "failures": str(statuses.count("failed")),
        "skipped": str(statuses.count("skipped")),
    }


def _details(report: Report, cell: Cell) -> str:
    """Describe the findings that explain the cell, including those of which its failure is only a consequence."""
    related = [
        finding
        for finding in report.findings
        if any(each.check == cell.check and cell.node in each.nodes for each in (finding, *finding.consequences))
    ] or [finding for finding in report.findings if cell.node in finding.nodes]
    return printable(
        "\n\n".join(f"{', '.join(each.nodes)}: {each.cause}\n{each.evidence}\nFix: {each.fix}" for each in related)
    )
