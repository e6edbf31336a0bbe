"""The commands that work on a cluster: `provision`, `verify`, `smoke`, `remove` and `rollback`."""

from functools import partial
from inspect import cleandoc
from pathlib import Path
from typing import Any

import click

from cluster_setup.cli.options import EXISTING_FILE, inventory_option, json_option
from cluster_setup.cli.reporting import ReportingCommand, reporting
from cluster_setup.client.cli.files import INVENTORY, OutputFile
from cluster_setup.client.cli.options import LAUNCHER, list_option
from cluster_setup.core.errors import UsageError

_interrupt_jobs = click.option("--interrupt-jobs", is_flag=True, help="Also make the changes that break running jobs.")


class _ListsStages(ReportingCommand):
    """Fills the stages into its help. That loads every feature, so it is done only when the help is shown."""

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from cluster_setup.features import all_stages

        stages = ", ".join(stage.name for stage in all_stages())
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(cleandoc(self.help or "").format(stages=stages))


@click.command(cls=_ListsStages)
@click.argument("inventory", type=INVENTORY)
@click.option("--dry-run", is_flag=True, help="Show what would change, with diffs, and change nothing.")
@list_option("--limit", "NODES", "Provision only these nodes. On the others, only the lists of nodes are updated.")
@list_option("--only", "STAGES", "Run only these stages.")
@list_option("--skip", "STAGES", "Leave out these stages.")
@click.option("--no-smoke", is_flag=True, help="Do not run the training job.")
@click.option(
    "--deploy",
    "deploys",
    multiple=True,
    type=EXISTING_FILE,
    help="Run your own pyinfra deploy after the stages. May be repeated.",
)
@click.option("--take-over", multiple=True, type=click.Choice(["slurm"]), help="Replace someone else's configuration.")
@click.option("--reboot", is_flag=True, help="Reboot the nodes whose new driver needs it, and go on.")
@list_option("--accept-host-key", "NODES", "Accept these nodes' new SSH host keys, as after a reinstall.")
@click.option("--rotate-munge-key", is_flag=True, help="Make a new MUNGE key, and give it to all nodes.")
@_interrupt_jobs
@json_option
def provision(inventory: str, no_smoke: bool, as_json: bool, **given: Any) -> None:
    """Make the nodes of INVENTORY a cluster, and train on it.

    NODES and STAGES are separated by commas. The stages, in order: {stages}.
    """
    with reporting(as_json) as out:
        from cluster_setup.commands.provision.command import Options, provision
        from cluster_setup.core.names import count

        options = Options(smoke=not no_smoke, **given)
        report = provision(inventory, options, out.progress)
        changes = count(len(report.changes), "change")
        done = f"{changes} pending; this was a dry run." if options.dry_run else f"Done: {changes}."
        out.finish(report, done if report.changes else "Done: nothing to change.", list_changes=options.dry_run)


@click.command(cls=ReportingCommand)
@click.argument("inventory", type=INVENTORY, required=False)
@click.option("--quick", is_flag=True, help="Do not run the training job.")
@click.option("--no-drift", is_flag=True, help="Test behaviour alone, as on a cluster that others built.")
@click.option("--all-pairs", is_flag=True, help="Try every pair of nodes. Otherwise, above 8 nodes, a sample.")
@json_option
@click.option("--junit", type=OutputFile(), help="Write JUnit XML.")
@click.option("--html", type=OutputFile(), help="Write one self-contained page.")
@click.option("--support", type=OutputFile(), help="Save the evidence, without secrets, for someone else to read.")
def verify(
    inventory: str | None,
    quick: bool,
    no_drift: bool,
    all_pairs: bool,
    as_json: bool,
    junit: Path | None,
    html: Path | None,
    support: Path | None,
) -> None:
    """Find what is wrong with the cluster of INVENTORY: the node, the cause and the fix.

    With no INVENTORY: ./inventory.py, or else the one last provisioned.
    """
    with reporting(as_json) as out:
        from cluster_setup.commands.verify import Options, verify
        from cluster_setup.core.report.html import as_html
        from cluster_setup.core.report.junit import as_junit

        if len(paths := [path for path in (junit, html, support) if path]) > len(set(paths)):
            raise UsageError("--junit, --html and --support need a file each.")
        inventory = out.inventory(inventory)
        save = partial(out.write, support) if support else None
        report = verify(inventory, Options(quick, not no_drift, all_pairs, support=save), out.progress)
        if junit:
            out.write(junit, as_junit(report), report)
        if html:
            out.write(html, as_html(report, inventory), report)
        out.finish(report, "No problem was found.")


@click.command(cls=ReportingCommand)
@click.argument("inventory", type=INVENTORY, required=False)
@click.option("--launcher", type=LAUNCHER, help="Prove this launcher, in place of mpirun and srun.")
@json_option
def smoke(inventory: str | None, launcher: str | None, as_json: bool) -> None:
    """Train a small model across the nodes of INVENTORY.

    With no INVENTORY: ./inventory.py, or else the one last provisioned.
    """
    with reporting(as_json) as out:
        from cluster_setup.commands.smoke import smoke

        report = smoke(out.inventory(inventory), out.progress, launcher)
        ran = report.smoke and any(job.status == "passed" for job in report.smoke.jobs)
        out.finish(report, "The smoke job passed." if ran else "The smoke job was skipped: no node is free.")


@click.command(cls=ReportingCommand)
@click.argument("node")
@inventory_option
@click.option("--undo", is_flag=True, help="Also take our files off the node. People's files are never deleted.")
@click.option("--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="How long to wait for its jobs.")
@json_option
def remove(node: str, inventory: str | None, undo: bool, wait: int, as_json: bool) -> None:
    """Drain NODE, and revoke its keys and its access to the shares.

    It must still be in the inventory. It may be a range, such as n[5-8].
    """
    with reporting(as_json) as out:
        from cluster_setup.commands.remove.command import remove

        out.finish(remove(out.inventory(inventory), node, undo, wait, out.progress), f"Removed {node}.")


@click.command(cls=ReportingCommand)
@click.argument("inventory", type=INVENTORY, required=False)
@click.option("--dry-run", is_flag=True, help="Show what would be put back, and change nothing.")
@_interrupt_jobs
@json_option
def rollback(inventory: str | None, dry_run: bool, interrupt_jobs: bool, as_json: bool) -> None:
    """Put back the files that the last run replaced, and list what cannot be undone.

    Each use goes back one more run. With no INVENTORY: ./inventory.py, or else the one last provisioned.
    """
    with reporting(as_json) as out:
        from cluster_setup.commands.rollback import rollback
        from cluster_setup.core.names import count

        report = rollback(out.inventory(inventory), dry_run, out.progress, interrupt_jobs)
        files = count(len(report.changes), "file")
        done = f"{files} would be put back; this was a dry run." if dry_run else f"Done: {files} put back."
        out.finish(report, done if report.notes else "There is no run to roll back.", list_changes=dry_run)
