"""Two features cannot use one name, since the second would silently take the first's place."""

from pathlib import Path

import pytest
from pydantic import field_validator

from cluster_setup.core.feature import Feature
from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.inventory.values import Model
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import sh
from cluster_setup.core.survey.questions import Questions, questions
from cluster_setup.features import all_features


class SameSetting(Model):
    slurm: bool = True


class SameValidator(Model):
    colour: str = ""

    @field_validator("colour")
    @classmethod
    def _expand_ranges(cls, value):
        return value


@pytest.mark.parametrize(
    ("part", "clash"),
    [
        ({"settings": SameSetting}, "setting slurm"),
        ({"settings": SameValidator}, "validator or property _expand_ranges"),
        ({"questions": Questions(read=str, sections=sh("section fstab; true"))}, "survey section fstab"),
        ({"questions": Questions(read=str, scripts=lambda *_: {"sshd": Script(sh("true"))})}, "survey script sshd"),
    ],
)
def test_a_name_that_another_feature_has_is_refused(part, clash):
    features = (*all_features(), Feature(name="new", **part))
    with pytest.raises(TypeError, match=f"more than one feature has the {clash}"):
        _, cluster = InventorySource("inventory.py", Path(), {"all": ([("n1", {})], {})}, features).read()
        questions(cluster, cluster.head)
