"""Every stage has a file in deploys/, and is in the help."""

import click

from cluster_setup.cli.cluster import provision
from cluster_setup.features import all_stages
from tests.support.rig import ROOT


def test_every_stage_has_a_deploy_and_is_in_the_help():
    names = [stage.name for stage in all_stages()]
    assert {path.stem for path in (ROOT / "deploys").glob("*.py")} == {*names, "all", "smoke", "custom"}
    assert ", ".join(names) in " ".join(provision.get_help(click.Context(provision)).split())
