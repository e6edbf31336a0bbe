"""The `lab` and `demo` commands."""

import sys

import click

_name = click.option("--name", default="default", show_default=True, help="Which lab; several can run side by side.")
_vm = click.option("--vm", is_flag=True, help="Use QEMU virtual machines, with real NFS, instead of containers.")


class _EndsWithCommand(click.Command):
    """Passes all that follows `--` as `command`. Click drops the `--`, and would take COMMAND's first word for NODE."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = args[end + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.group()
def lab() -> None:
    """Start, enter and remove a local practice cluster."""


@lab.command()
@click.option("--nodes", default=3, show_default=True, help="How many nodes.")
@_vm
@click.option("--release", default="bookworm", show_default=True, help="The nodes' Debian: bookworm or trixie.")
@_name
def up(nodes: int, vm: bool, release: str, name: str) -> None:
    """Start bare nodes on a sealed network, and write an inventory for them."""
    from cluster_setup.lab import commands

    click.echo(commands.next_steps(commands.up(name, nodes, vm, release), provisioned=False))


@lab.command(cls=_EndsWithCommand)
@click.argument("node", required=False)
@click.option("--user", help="Who to be on NODE.  [default: root]")
@_name
def enter(node: str | None, user: str | None, name: str, command: list[str]) -> None:
    """Open a shell, or run COMMAND, on NODE.

    Without NODE, do so in the controller's place: on this machine, in the lab's directory, inside the lab's network.
    The exit status is the command's.
    """
    from cluster_setup.lab import commands

    commands.enter(name, node, command, user)


@lab.command()
def status() -> None:
    """List the labs and their nodes."""
    from cluster_setup.lab import commands

    for line in commands.status():
        click.echo(line)


@lab.command()
@click.option("--purge", is_flag=True, help="Also delete the cached images and conda installer.")
@_name
def down(purge: bool, name: str) -> None:
    """Stop a lab and delete everything in it."""
    from cluster_setup.lab import commands

    click.echo(commands.down(name, purge))


@click.command()
@_vm
@_name
def demo(vm: bool, name: str) -> None:
    """Start a local cluster, provision it and train on it."""
    from cluster_setup.lab import commands

    cluster = commands.demo_lab(name, vm)
    exit_status = commands.provision(cluster)
    click.echo(commands.next_steps(cluster, provisioned=exit_status == 0))
    sys.exit(exit_status)
