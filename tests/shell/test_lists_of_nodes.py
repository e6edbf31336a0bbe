"""Lists of nodes are changed by their differing lines. One path stands for the same file on one node after another."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster_setup.core.resources.block import Block
from cluster_setup.core.resources.file import File
from cluster_setup.core.shell import sh
from cluster_setup.features.hosts.resources import HostsBlock
from tests.support.local_node import LocalNode, needs_root

pytestmark = needs_root


class CountingNode(LocalNode):
    traffic = 0

    def run(self, text, *arguments, **options):
        outcome = super().run(text, *arguments, **options)
        self.traffic += len(text) + len(outcome.stdout)
        return outcome

    def update(self, path, old, resource):
        """Return the bytes that it takes."""
        path.write_bytes(old.encode(errors="surrogateescape"))
        seen, self.traffic = self.run(resource.probe().text).stdout, 0
        resource.apply(self, seen)
        return self.traffic


def members(count, without=0):
    return tuple(f"10.0.{each // 256}.{each % 256} n{each}" for each in range(1, count + 1) if each != without)


def block(path, listed, *own):
    return Block(str(path), listed, own=own, membership=True)


@pytest.mark.parametrize("listed", [members(2001), members(2000, without=1), members(2001, without=700)])
def test_only_the_first_node_is_read_and_none_gets_the_whole_list(tmp_path, listed):
    path, node, traffic = tmp_path / "hosts", CountingNode(), []
    for above, own, below in ("", ["a"], ""), ("x\n\udcff\0\n", ["b", "c"], "no line end"), ("\r\n", [], "\n\n"):
        traffic += [node.update(path, above + block(path, members(2000), *own).text + below, block(path, listed, *own))]
        assert path.read_bytes().decode(errors="surrogateescape") == above + block(path, listed, *own).text + below
    for _ in range(2):
        traffic += [node.update(path, "\n".join(members(2000)), File(str(path), "\n".join(listed), membership=True))]
        assert path.read_text() == "\n".join(listed)
    assert [each < 3000 for each in traffic] == [False, True, True, False, True]


@pytest.mark.parametrize("other", [members(4), members(9, without=2), ("edited",)])
def test_a_node_whose_list_is_unlike_the_firsts_gets_it_whole(tmp_path, other):
    path, node = tmp_path / "hosts", CountingNode()
    for old in members(8), other:
        node.update(path, f"a\n{block(path, old).text}b\n", block(path, members(9)))
        assert path.read_text() == f"a\n{block(path, members(9)).text}b\n"


@pytest.mark.parametrize(
    ("first", "own"),
    [("{0}between\n{0}", ()), ("{1}", ("c", "d"))],
    ids=["the first node has the block twice", "the first node has more lines of its own"],
)
def test_no_node_loses_a_line_outside_the_block(tmp_path, first, own):
    path, node, below = tmp_path / "keys", CountingNode(), "".join(f"key {each}\n" for each in range(9))
    old = first.format(block(path, members(3)).text, block(path, members(3), "a", "b").text)
    node.update(path, old + below, block(path, members(4), *own))
    assert path.read_text() == block(path, members(4), *own).text + "between\n" * ("between" in old) + below
    node.update(path, block(path, members(3)).text + below, block(path, members(4)))
    assert path.read_text() == block(path, members(4)).text + below


def test_what_else_is_wrong_with_the_file_is_mended_too(tmp_path):
    path = tmp_path / "hosts"
    old, new = (HostsBlock(str(path), members(count), top=True, membership=True) for count in (2, 3))
    CountingNode().update(path, f"{old.text}127.0.0.1 localhost n3\n", new)
    assert path.read_text() == f"{new.text}127.0.0.1\tlocalhost\n"


def test_the_files_mode_and_a_line_that_is_added_meanwhile_are_kept(tmp_path):
    path = tmp_path / "keys"
    path.touch(0o640)
    late = sh('tail() { command tail "$@"; [ $# = 2 ] || echo late >>{path}; }', path=path)
    CountingNode(late).update(path, block(path, members(2)).text, block(path, members(3)))
    assert (path.read_text(), path.stat().st_mode & 0o777) == (f"{block(path, members(3)).text}late\n", 0o640)


TEXT = st.lists(st.sampled_from(["a", "b", "", "'$(x)\\", "%s", "\r", "-n"]), min_size=2).map("\n".join)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(TEXT, TEXT)
def test_any_text_can_be_patched_into_any_other(tmp_path_factory, old, new):
    path, node = tmp_path_factory.mktemp("list") / "file", CountingNode()
    path.write_bytes(old.encode())
    assert File(str(path), new)._patch(node, new, "")
    assert path.read_bytes() == new.encode()
