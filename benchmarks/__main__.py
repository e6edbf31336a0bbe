import compileall
import signal
from pathlib import Path

import click

import cluster_setup
from benchmarks import chaos, conda, diagnosis, fresh, monitoring, provision, revision, scale, start, users
from cluster_setup.core.errors import ClusterSetupError

SUITES = {
    "start": start.figures,
    "fresh": fresh.figures,
    "provision": provision.figures,
    "conda": conda.figures,
    "scale": scale.figures,
    "users": users.figures,
    "monitoring": monitoring.figures,
}
ON_REQUEST = {"revision": revision.figures, "chaos": chaos.figures, "diagnosis": diagnosis.figures}


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice([*SUITES, *ON_REQUEST]))
def main(suites: tuple[str, ...]) -> None:
    """Run these suites, or else all but `revision`, `chaos` and `diagnosis`, and print a table.

    A missed target is no failure. All take over an hour on two cores. They need root, and replace any lab that is
    named `benchmark`.
    """
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)  # So that the lab is removed.
    compileall.compile_dir(Path(cluster_setup.__file__).parent, quiet=1)  # As installing it does.
    click.echo("| Work | Measured | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    try:
        for name in suites or SUITES:
            for figure in (SUITES | ON_REQUEST)[name]():
                click.echo(figure)
    except ClusterSetupError as error:
        raise click.ClickException(str(error)) from None


main(prog_name="benchmarks/run")
