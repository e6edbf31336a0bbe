"""The `lab` and `demo` commands."""

import click


@click.group()
def lab() -> None:
    """Start, enter and remove a local practice cluster."""


@click.command()
def demo() -> None:
    """Start a local cluster, provision it and train on it."""
