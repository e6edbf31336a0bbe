"""A file in a shared home, which another node replaces while this one is editing it."""

import pytest

from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.block import Block
from cluster_setup.core.shell import sh
from tests.support.local_node import LocalNode, needs_root, tree

pytestmark = needs_root


@pytest.fixture
def bashrc(tmp_path):
    path = tmp_path / ".bashrc"
    path.write_text("mine\n")
    return path


@pytest.mark.parametrize("step", ["sha256sum", "cp", "mv"])
@pytest.mark.parametrize("has_our_lines", [True, False])
def test_the_loser_of_a_race_starts_from_the_winners_text(bashrc, step, has_our_lines):
    block = Block(str(bashrc), ("ours",))
    winner = bashrc.with_name("winner")
    winner.write_text(block.edit("theirs\n") if has_our_lines else "theirs\n")
    overtaken = sh(
        '{step}() { if [ -e {winner} ]; then command mv {winner} {bashrc}; return 1; fi; command {step} "$@"; }',
        step=step,
        winner=winner,
        bashrc=bashrc,
    )
    block.apply(LocalNode(overtaken), "")
    assert tree(bashrc.parent) == {".bashrc": block.edit("theirs\n")}


def test_a_failure_with_no_other_writer_is_reported(bashrc):
    with pytest.raises(NodeError) as error:
        Block(str(bashrc), ("ours",)).apply(LocalNode(sh("cp() { echo broken >&2; return 1; }")), "")
    assert "broken" in error.value.evidence
    assert tree(bashrc.parent) == {".bashrc": "mine\n"}
