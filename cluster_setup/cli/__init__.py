"""The command line: parse, call, print. Commands import their work lazily, so that `--help` is instant."""

import sys
from typing import Any

import click

from cluster_setup.cli.cluster import provision, remove, rollback, smoke, verify
from cluster_setup.cli.lab import demo, lab
from cluster_setup.cli.offline import bundle, survey
from cluster_setup.cli.run import run
from cluster_setup.cli.start import completion, execute, init
from cluster_setup.core.errors import ClusterSetupError

_COMMANDS = [init, provision, verify, smoke, run, execute, remove, rollback, survey, bundle, demo, lab, completion]


class _MainGroup(click.Group):
    """Prints a `ClusterSetupError` as a message, and exits with its status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ClusterSetupError as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(error.exit_status)


@click.group(cls=_MainGroup, commands=_COMMANDS)
@click.version_option(package_name="cluster-setup")
def main() -> None:
    """Turn machines that have only SSH into a training cluster."""
