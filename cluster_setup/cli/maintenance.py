"""The commands for maintenance: `drain`, `resume` and `reboot`."""

from collections.abc import Callable

import click

from cluster_setup.cli.options import inventory_option, json_option
from cluster_setup.cli.reporting import ReportingCommand, reporting
from cluster_setup.client.cli.options import split_list


def _maintenance(command: Callable[..., None]) -> click.Command:
    """Make a command that takes nodes and an inventory."""
    nodes = click.argument("nodes", nargs=-1, required=True, callback=split_list)
    return click.command(cls=ReportingCommand)(nodes(inventory_option(json_option(command))))


@_maintenance
@click.option("--reason", metavar="TEXT", required=True, help="Why. Users see it in `status`.")
def drain(nodes: list[str], inventory: str | None, reason: str, as_json: bool) -> None:
    """Start no new jobs on NODES, such as n2 or n[3-8],n12. Their running jobs go on."""
    with reporting(as_json) as out:
        from cluster_setup.commands.maintenance.draining import drain

        out.finish(drain(out.inventory(inventory), nodes, reason, out.progress), f"Drained {', '.join(nodes)}.")


@_maintenance
def resume(nodes: list[str], inventory: str | None, as_json: bool) -> None:
    """Return NODES to service."""
    with reporting(as_json) as out:
        from cluster_setup.commands.maintenance.draining import resume

        report = resume(out.inventory(inventory), nodes, out.progress)
        out.finish(report, f"Resumed {', '.join(nodes)}." if report.changes else "None of them was drained.")


@_maintenance
def reboot(nodes: list[str], inventory: str | None, as_json: bool) -> None:
    """Reboot each of NODES once its jobs have ended, and return it to service once it passes `verify`."""
    with reporting(as_json, "Nodes that were waiting stay drained. Run this again, or `resume` them.") as out:
        from cluster_setup.commands.maintenance.reboot import reboot

        out.finish(reboot(out.inventory(inventory), nodes, out.progress), f"Rebooted {', '.join(nodes)}.")
