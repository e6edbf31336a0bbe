"""The index finds what paramiko's own search finds. A key that it missed would be taken for a new host's."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paramiko import ECDSAKey, HostKeys

from cluster_setup.core.remote.patches import IndexedHostKeys

KEYS = [ECDSAKey.generate(bits=bits) for bits in (256, 256, 384)]
NAMES = ["n1", "N1", "n10", "192.0.2.1", "[n1]:2222"]
spellings = st.sampled_from([*NAMES, *map(HostKeys.hash_host, NAMES)])
entries = st.tuples(st.lists(spellings, min_size=1, max_size=3), st.sampled_from(KEYS))


def found(kind, path):
    table = kind()
    table.load(path)
    return {name: dict(table.get(name, {})) for name in NAMES}


@settings(max_examples=40)
@given(st.lists(entries, max_size=8))
def test_any_file(tmp_path_factory, lines):
    path = tmp_path_factory.mktemp("keys") / "known_hosts"
    path.write_text("".join(f"{','.join(names)} {key.get_name()} {key.get_base64()}\n" for names, key in lines))
    assert found(IndexedHostKeys, path) == found(HostKeys, path)


@pytest.mark.parametrize("name", ["n1", HostKeys.hash_host("n1")], ids=["plain", "hashed"])
def test_a_key_that_is_added_after_a_search(name):
    table = IndexedHostKeys()
    assert table.lookup("n1") is None
    table.add(name, KEYS[0].get_name(), KEYS[0])
    assert table.check("n1", KEYS[0]) and not table.check("n1", KEYS[1])
