"""Which changes to an environment's lists are installed into it, and which rebuild it."""

from dataclasses import replace

import pytest

from cluster_setup.features.conda.request import EnvRequest
from cluster_setup.features.conda.state import EnvState

PLAIN = EnvRequest(("python", "numpy"), (), ("conda-forge",))
WITH_PIP = replace(PLAIN, pip=("six",))
WITH_STEP = replace(PLAIN, steps=("abc",))
MORE = {"packages": ("tqdm", "numpy", "python")}


def built(request, contents="abc"):
    return EnvState.parse(f"record={request.digest} abc\ncontents={contents}\nentries={' '.join(request.entries)}\n")


@pytest.mark.parametrize(
    ("old", "change", "specs"),
    [
        (PLAIN, MORE, ["tqdm"]),
        (PLAIN, {"pip": ("six",)}, ["pip"]),  # Conda has to install pip.
        (WITH_PIP, {"pip": ("idna", "six")}, []),
        (WITH_PIP, MORE, None),
        (WITH_PIP, {"pip": ("six", "--index-url https://example.com")}, None),
        (WITH_PIP, {"pip": ("six==1.16",)}, None),
        (WITH_STEP, MORE, None),
        (WITH_STEP, MORE | {"steps": ()}, None),
        (PLAIN, {"packages": ("python", "tqdm")}, None),
        (PLAIN, MORE | {"channels": ("other", "conda-forge")}, None),
    ],
)
def test_only_a_list_that_has_grown_is_added_to(old, change, specs):
    new, state = replace(old, **change), built(old)
    assert (new.added_specs(state) if new.extends(state) else None) == specs


@pytest.mark.parametrize("state", [built(PLAIN, contents="edited"), replace(built(PLAIN), entries=frozenset())])
def test_one_that_was_edited_or_has_no_notes_is_rebuilt(state):
    assert not replace(PLAIN, **MORE).extends(state)
