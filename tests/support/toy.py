"""Edits to a copy of the project, by which tests add or take away a feature."""

import shutil
from pathlib import Path


def edit_feature_list(project, old, new):
    listing = project / "cluster_setup/features/__init__.py"
    assert listing.read_text().count(old) == 1
    listing.write_text(listing.read_text().replace(old, new))


def add_toy_feature(project):
    shutil.copy(Path(__file__).with_name("motd.py"), project / "cluster_setup/features")
    edit_feature_list(project, '    "smoke",\n', '    "smoke",\n    "motd",\n')
