"""Run the users' commands for the administrator, who gives `-i INVENTORY`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cluster_setup.cli.reporting import reporting
from cluster_setup.client.cli.ways import ByInventory
from cluster_setup.commands.state import default_inventory

if TYPE_CHECKING:
    from cluster_setup.client.head import Head
    from cluster_setup.client.run.request import Request


@contextmanager
def _open_head(inventory: str, user: str | None) -> Iterator["Head"]:
    with reporting(json=False, when_interrupted="No job is affected."):
        from cluster_setup.commands.jobs.head import open_head

        with open_head(inventory, user) as head:
            yield head


def _run(inventory: str, request: "Request") -> int:
    with reporting(json=False):
        from cluster_setup.commands.jobs.run import run_job

        return run_job(inventory, request)


BY_INVENTORY = ByInventory(default_inventory, _open_head, _run)
