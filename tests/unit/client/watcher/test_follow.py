"""The follower, reading samples that are each a few seconds old."""

from cluster_setup.client.watcher.follow import Follower
from cluster_setup.client.watcher.policy import Policy
from cluster_setup.client.watcher.sample import Sample
from cluster_setup.client.watcher.watcher import Watcher


def test_a_rank_that_ends_after_long_work_gives_the_others_time_to_follow(tmp_path):
    """Such as after the last checkpoint. The others' samples still tell of their wait for it."""
    follower = Follower(Watcher(directory=str(tmp_path), policy=Policy(hang_after=20), ranks=2), 0)

    def look(second):
        follower.directory.publish(0, Sample(rank=0, node="n1", serial=second))
        waiting = Sample(rank=1, node="n2", state="sleeping", waits=True, quiet=second, asleep=second)
        follower.directory.publish(0, waiting)
        return follower.look(5)

    assert not any(map(look, range(0, 100, 5)))
    (tmp_path / "0.0.end").write_text("0 n1 0 0 0\n")
    assert list(map(look, range(100, 125, 5))) == [False] * 4 + [True]
    assert [(each.ranks, each.unseen) for each in follower.directory.history().incidents] == [([0], 20)]
