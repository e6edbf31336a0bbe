"""From what is seen of each rank to a verdict on the job."""

from collections import Counter

import pytest

from cluster_setup.client.watcher.directory import End
from cluster_setup.client.watcher.frames import Frame
from cluster_setup.client.watcher.hangs import find_hang
from cluster_setup.client.watcher.processes import Counters
from cluster_setup.client.watcher.progress import Progress, Window
from cluster_setup.client.watcher.stragglers import find_straggler

SITE = "/env/lib/python3.11/site-packages/torch"
BACKWARD = (Frame("train.py", 9, "<module>"), Frame(f"{SITE}/autograd/graph.py", 1, "_engine_run_backward"))
IN_LOADER = (Frame("train.py", 4, "<module>"), Frame(f"{SITE}/utils/data/dataloader.py", 1, "_try_get_data"))
MEETING = (Frame("train.py", 2, "<module>"), Frame(f"{SITE}/distributed/rendezvous.py", 1, "_create_c10d_store"))
UPLOADING = (Frame("train.py", 5, "<module>"), Frame("/env/lib/python3.11/http/client.py", 1, "send"))


def at(line):
    return (Frame("train.py", line, "<module>"),)


def window(stack=(), state="sleeping", in_collective=0, device="", **rates):
    stacks = Counter({stack: 20} if stack else {})
    return Window(
        seconds=5, rates=Counters(**rates), state=state, stacks=stacks, in_collective=in_collective, device=device
    )


def samples(*windows, times=14):
    found = []
    for rank, each in enumerate(windows):
        progress = Progress(rank, f"n{rank + 1}")
        found.append([progress.add(each) for _ in range(times)][-1])
    return found


def hang(*windows, ended=(), is_fatal=True):
    incident = find_hang(samples(*windows), ended, 60, is_fatal)
    return incident and (incident.ranks, incident.where)


SPINNING = {"state": "running", "running": 1, "threads_running": 1}
IN_GLOO = window(BACKWARD)
IN_NCCL = window(at(12), device="nvidia", **SPINNING)
IN_MPI = window(in_kernel=0.5, **SPINNING)
IN_BARRIER = window(at(12), in_collective=1, device="nvidia", wakes=1.1, **SPINNING)
ASLEEP = window(at(5))


@pytest.mark.parametrize(
    ("ranks", "blamed"),
    [
        ((IN_GLOO, ASLEEP), ([1], "train.py:5")),
        ((IN_GLOO, window(at(5), wakes=1), IN_GLOO), ([1], "train.py:5")),
        ((ASLEEP, ASLEEP, IN_GLOO), ([0, 1], "train.py:5")),
        ((IN_GLOO, window(BACKWARD, "stopped")), ([1], "train.py:9")),
        ((IN_NCCL, window(at(5), device="nvidia"), IN_NCCL), ([1], "train.py:5")),
        ((window(at(12), device="nvidia", wakes=1.1, **SPINNING), ASLEEP), ([1], "train.py:5")),
        ((IN_BARRIER, IN_BARRIER), ([], "train.py:12")),
        ((IN_MPI, window(), IN_MPI), ([1], None)),
        ((window(at(7), in_collective=1), window(at(8), in_collective=1)), ([1], "train.py:8")),
        ((window(at(7), in_collective=1), *[window(at(8), in_collective=1)] * 2), ([0], "train.py:7")),
        ((IN_GLOO, IN_GLOO), ([], "train.py:9")),
        ((window(IN_LOADER, wakes=0.2),), ([0], "train.py:4")),
        ((window(MEETING, in_collective=1, wakes=100), ASLEEP), ([1], "train.py:5")),
    ],
)
def test_the_rank_at_fault_is_not_one_that_waits(ranks, blamed):
    assert hang(*ranks) == blamed


@pytest.mark.parametrize("waiting", [IN_GLOO, IN_NCCL, IN_MPI])
@pytest.mark.parametrize(
    "working",
    [
        pytest.param(window(at(5), **SPINNING), id="one long computation"),
        pytest.param(window(BACKWARD, **SPINNING), id="one long backward"),
        pytest.param(window(at(5), moved=100, wakes=1), id="a slow checkpoint"),
        pytest.param(window(at(5), "blocked", wakes=50), id="flushing it"),
        pytest.param(window(UPLOADING, wakes=30), id="uploading it"),
        pytest.param(window(IN_LOADER, paged_in=3), id="loaders that read a mapped file"),
        pytest.param(window(BACKWARD, device="nvidia", threads_running=1), id="compiling backward on its own thread"),
        pytest.param(window(at(5), all_moved=1e6), id="a thread saves it"),
        pytest.param(window(at(5), children_running=1), id="a compiler, or data loaders"),
        pytest.param(window(at(5), device="nvidia", **SPINNING), id="an evaluation on the device"),
    ],
)
def test_healthy_work_is_no_hang(working, waiting):
    assert hang(working, waiting) is None


def test_ranks_that_have_little_to_do_do_not_hang():
    assert hang(window(at(5), wakes=1), window(BACKWARD, wakes=1)) is None
    assert hang(window(wakes=1), window(wakes=1)) is None


def test_ranks_that_step_quickly_from_barrier_to_barrier_do_not_hang():
    stepping = window(at(12), in_collective=1, device="nvidia", wakes=5, **SPINNING)
    assert hang(stepping, stepping) is None


def test_a_job_that_only_sleeps_hangs_only_for_a_user_who_has_said_so():
    assert hang(ASLEEP) == ([0], "train.py:5") and hang(ASLEEP, is_fatal=False) is None


def test_a_rank_that_has_left_early_is_blamed():
    assert hang(IN_GLOO, ended=[End(1, "n2", 0, False, False, 0, "")]) == ([1], None)


def test_a_hang_is_not_called_early_or_after_a_suspension():
    assert find_hang(samples(IN_GLOO, ASLEEP, times=12), (), 60, True) is None
    suspended = Window(seconds=9999, rates=Counters(), state="sleeping", stacks=Counter())
    assert find_hang(samples(suspended, times=3), (), 60, True) is None


def stepping(waiting, extra=0, queued=0):
    stacks = +Counter({BACKWARD: round(20 * waiting), at(5): 20 - round(20 * waiting) - extra, at(6): extra})
    rates = Counters(wakes=5, queued=queued)
    return Window(seconds=5, rates=rates, state="running", stacks=stacks, in_futex=waiting)


def test_the_rank_that_never_waits_is_the_slow_one():
    slow = find_straggler(samples(stepping(0.35), stepping(0, extra=7, queued=0.3), stepping(0.35)))
    assert (slow.ranks, slow.nodes, slow.where, slow.is_fatal) == ([1], ["n2"], "train.py:6", False)
    assert "1.5 times" in slow.cause and "waits for a processor" in slow.evidence


def on_device(device, running):
    """It is at line 6 while it has no processor."""
    stacks = +Counter({at(12): round(20 * running), at(6): 20 - round(20 * running), at(5): 1})
    return Window(seconds=5, rates=Counters(running=running, wakes=5), state="running", stacks=stacks, device=device)


def test_among_ranks_that_spin_in_cuda_the_one_that_sleeps_is_slow():
    slow = find_straggler(samples(on_device("nvidia", 1), on_device("nvidia", 0.65), on_device("nvidia", 0.98)))
    assert (slow.ranks, slow.where) == ([1], "train.py:6") and "1.5 times" in slow.cause


def test_sleep_is_no_evidence_where_a_wait_for_the_device_may_sleep_too():
    assert find_straggler(samples(on_device("kfd", 0.4), on_device("kfd", 0.05))) is None


@pytest.mark.parametrize("shares", [(0.1, 0), (0.9, 0.85), (0, 0)])
def test_ranks_that_differ_a_little_are_not_slow(shares):
    assert find_straggler(samples(*map(stepping, shares))) is None


def test_a_rank_that_evaluates_alone_is_not_slow():
    assert find_straggler(samples(stepping(0), IN_GLOO)) is None
