"""The watcher around two ranks that train over NCCL on this machine's first GPU."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.incidents import attempts_in, line_of

PYTHON = os.environ["GPU_PYTHON"]
SCRIPT = Path(__file__).with_name("troubled.py")
TORCHRUN = [PYTHON, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


@pytest.fixture
def train(watch, tmp_path):
    """Trains to the end. Returns the incidents, and the attempts with their first steps."""
    shutil.copy(SCRIPT, tmp_path / "train.py")

    def run(*arguments):
        launcher = [*TORCHRUN, "--no-python", "--"]
        options = {"launcher": launcher, "ranks": 2, "variables": os.environ, "retries": 1, "hang_after": 15}
        done, incidents = watch(PYTHON, "train.py", *arguments, **options)
        assert done.returncode == 0
        return [(each.kind, each.ranks, each.where) for each in incidents], attempts_in(done.stdout)

    return run


@pytest.mark.parametrize(("trouble", "kind"), [("block", "hang"), ("stop", "hang"), ("raise", "error")])
def test_the_rank_at_fault_is_named_with_its_line_and_the_job_resumes(train, trouble, kind):
    assert train(trouble) == ([(kind, [1], line_of(trouble, SCRIPT))], [(0, 0), (1, 10)])


def test_a_skipped_collective_is_a_hang_at_the_line_where_all_ranks_wait(train):
    assert train("skip") == ([("hang", [], line_of("skip", SCRIPT))], [(0, 0), (1, 10)])


def test_a_killed_rank_is_named_and_the_job_resumes(train):
    assert train("kill") == ([("killed", [1], None)], [(0, 0), (1, 10)])


@pytest.mark.parametrize("work", ["kernel", "evaluation", "metrics", "compilation"])
def test_long_and_silent_work_on_one_rank_is_no_hang(train, work):
    assert train(work) == ([], [(0, 0)])


def test_a_slow_rank_is_named_and_left_running(train):
    assert train("slow", "70") == ([("slow", [1], line_of("slow", SCRIPT))], [(0, 0)])


def test_no_rank_is_slow_because_rank_0_alone_reads_the_loss(train):
    assert train("logging", "80") == ([], [(0, 0)])
