"""`WhileIdle` adds a refusal to a resource, and hides nothing of it."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.file import File
from cluster_setup.core.resources.resource import Difference, Resource
from cluster_setup.features.accelerators.disruption import WhileIdle

MEMBERS = sorted({name for name in dir(Resource) if not name.startswith("_")} - {"probe", "compare", "apply"})


@pytest.mark.parametrize("name", MEMBERS)
def test_each_member_is_the_inner_resources(name):
    own = object()
    assert getattr(WhileIdle(SimpleNamespace(**{name: own}), ()), name) is own


def test_so_is_a_member_that_resources_gain_later(monkeypatch):
    monkeypatch.setattr(Resource, "novelty", lambda self: "the default", raising=False)
    assert WhileIdle(SimpleNamespace(novelty=lambda: "its own"), ()).novelty() == "its own"


def test_a_file_that_waits_is_still_backed_up_and_follows_the_list_of_nodes():
    waiting = WhileIdle(File("/etc/hccn.conf", "text", membership=True), ())
    assert (waiting.writes(), waiting.membership) == ("/etc/hccn.conf", True)


@dataclass(frozen=True)
class Changing:
    def compare(self, seen):
        return Difference("install it") if seen else None


def test_only_a_change_is_refused_on_a_busy_node():
    busy = WhileIdle(Changing(), ("python (PID 7)",))
    assert busy.compare("") is None
    with pytest.raises(NodeError) as raised:
        busy.compare("old")
    assert (raised.value.id, raised.value.evidence) == ("device-busy", "python (PID 7)")
