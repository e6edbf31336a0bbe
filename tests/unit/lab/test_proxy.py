import re

import pytest

from cluster_setup.lab.proxy import allow_list
from cluster_setup.lab.sources import hosts_in


def test_hosts_are_taken_from_urls_without_logins_or_ports():
    text = """
        deb http://mirror.example/debian bookworm main
        deb http://mirror.example/debian-security bookworm-security main
        global.index-url='https://me:secret@index.example:8443/simple'
        deb file:///srv/packages ./
    """
    assert hosts_in(text) == ["index.example", "mirror.example"]


@pytest.mark.parametrize(
    ("host", "allowed"),
    [("a.example", True), ("b.example", True), ("a-example", False), ("aa.example", False), ("a.example.test", False)],
)
def test_the_filter_matches_whole_hosts(host, allowed):
    patterns = allow_list(["a.example", "b.example"]).splitlines()
    assert any(re.search(pattern, host) for pattern in patterns) == allowed
