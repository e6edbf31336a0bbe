"""How long a node that hangs can hold up a run."""

from cluster_setup.core.remote import Outcome, Remote, Script
from cluster_setup.core.shell import sh


def test_a_hung_home_costs_the_same_however_many_files_are_in_it(monkeypatch):
    waited = []

    def hang(_, scripts):
        waited.extend(script.timeout for script in scripts)
        return [Outcome(124) for _ in scripts]

    monkeypatch.setattr(Remote, "batch", hang)
    scripts = [Script(sh("cat {number}", number=number), user="ada") for number in range(8)]
    outcomes = Remote("n1", None, None).read(scripts)
    assert [each.timed_out for each in outcomes] == [True] * 8 and sum(waited) == 15
