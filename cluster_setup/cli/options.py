"""The options and argument types that several of the administrator's commands share."""

from pathlib import Path

import click

from cluster_setup.client.cli.files import INVENTORY, InputFile

EXISTING_FILE = InputFile(exists=True, dir_okay=False, path_type=Path)

inventory_option = click.option(
    "-i", "--inventory", type=INVENTORY, help="Default: ./inventory.py, or else the one last provisioned."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object; progress goes to standard error."
)
