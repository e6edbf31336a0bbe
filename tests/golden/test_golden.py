"""No script, file, option or JSON field changes unnoticed. docs/testing.md says how to see and accept a change."""

import pytest

from tests.golden.outputs import CASES, interface
from tests.golden.records import INTERFACE, digests, recorded_digests


def test_the_help_and_the_json_are_as_recorded():
    assert f"{interface()}\n" == INTERFACE.read_text()


def test_the_recorded_cases_are_todays():
    assert list(recorded_digests()) == list(map(str, CASES))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_scripts_and_files_are_as_recorded(case):
    assert digests(case) == recorded_digests()[str(case)]
