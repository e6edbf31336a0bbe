"""The commands for sites without internet: `survey` and `bundle`."""

from pathlib import Path

import click

from cluster_setup.cli.options import EXISTING_FILE, json_option
from cluster_setup.cli.reporting import ReportingCommand, reporting
from cluster_setup.client.cli.files import INVENTORY, OutputFile
from cluster_setup.core.errors import UsageError


@click.command(cls=ReportingCommand)
@click.argument("inventory", type=INVENTORY)
@click.option("-o", "--output", type=OutputFile(), required=True, help="The file to write.")
@json_option
def survey(inventory: str, output: Path, as_json: bool) -> None:
    """Write down what the nodes of INVENTORY run, for `bundle --survey` on a machine that cannot reach them."""
    with reporting(as_json) as out:
        from cluster_setup.commands.driver.start import load_inventory
        from cluster_setup.commands.survey import survey
        from cluster_setup.core.bundle.survey_file import render

        machines, report = survey(load_inventory(inventory), out.progress)
        if machines:
            out.write(output, render(machines), report)
        advice = "Take the survey and the inventory to a connected machine, for `cluster-setup bundle --survey`."
        out.finish(report, advice)


@click.command(cls=ReportingCommand)
@click.argument("inventory", type=INVENTORY)
@click.option("-o", "--output", type=OutputFile(), required=True, help="The bundle to write.")
@click.option("--survey", "survey_file", type=EXISTING_FILE, help="Read this file from `survey`, and contact no node.")
@json_option
def bundle(inventory: str, output: Path, survey_file: Path | None, as_json: bool) -> None:
    """Collect all that provisioning INVENTORY would download: packages, conda, environments, images, vendors' files."""
    with reporting(as_json) as out:
        from cluster_setup.commands.bundle import bundle

        if survey_file and output.resolve() == survey_file.resolve():
            raise UsageError("--output would overwrite the survey.")
        out.finish(bundle(inventory, output, survey_file, out.progress), f"Wrote {output}.")
