"""Why an attempt has failed, whether another follows, and what is stored of it."""

import json
import os
from datetime import timedelta

import pytest

from cluster_setup.client.watcher import allocation, spy
from cluster_setup.client.watcher.attempts import conclude, refusal
from cluster_setup.client.watcher.directory import Directory, End
from cluster_setup.client.watcher.failures import failure, first_failed
from cluster_setup.client.watcher.history import History, Incident, Recovery, Start
from cluster_setup.client.watcher.policy import Policy
from cluster_setup.client.watcher.watcher import Watcher

TRACEBACK = """step 3
[rank1]: Traceback (most recent call last):
[rank1]:   File "/job/train.py", line 41, in <module>
[rank1]:     model(x)
[rank1]:   File "/env/lib/python3.11/site-packages/torch/nn/modules/linear.py", line 9, in forward
[rank1]:     return F.linear(x)
[rank1]: RuntimeError: shapes {} differ
[W] a warning at exit
"""


def end(rank=1, status=1, output="", time=0, was_stopped=False, lacked_memory=False):
    return End(rank, f"n{rank + 1}", status, was_stopped, lacked_memory, time, output)


def history(*endings):
    events = [
        event
        for attempt, ending in enumerate(endings)
        for event in (Start(attempt=attempt), Incident(**vars(ending) | {"attempt": attempt}))
    ]
    return History.parse("".join(event.as_line() for event in events))


def test_an_error_has_the_users_own_line_and_its_traceback():
    found = failure(end(output=TRACEBACK.format(8)), "/job")
    assert (found.kind, found.where, found.ranks, found.nodes) == ("error", "train.py:41", [1], ["n2"])
    assert found.evidence.startswith("Traceback") and found.evidence.endswith("RuntimeError: shapes 8 differ")


@pytest.mark.parametrize(
    ("ended", "kind"),
    [
        (end(status=137), "killed"),
        (end(status=137, lacked_memory=True), "memory"),
        (end(output="DataLoader worker (pid 7) is killed by signal: Killed.", lacked_memory=True), "memory"),
        (end(status=3, lacked_memory=True), "error"),
    ],
)
def test_memory_is_blamed_only_for_a_kill(ended, kind):
    assert failure(ended, "").kind == kind


@pytest.mark.parametrize(
    ("status", "later", "kind"),
    [(134, "terminate called\n", "error"), (134, "step\n" * 20, "killed"), (137, "", "killed")],
)
def test_a_crash_on_the_way_out_does_not_hide_the_exception(status, later, kind):
    assert failure(end(status=status, output=TRACEBACK + later), "/job").kind == kind


def test_neither_a_rank_that_lost_its_peer_nor_one_that_was_stopped_is_the_cause():
    ends = [end(0, output="Connection closed by peer"), end(1, time=2), end(2, was_stopped=True)]
    assert first_failed(ends).rank == 1


def test_an_aborts_message_is_not_pushed_out_by_its_backtrace():
    backtrace = "".join(f"frame #{number}: c10d::watch() + 0x80\n" for number in range(14))
    peer = end(0, status=134, output=f"  what():  ncclRemoteError\n{backtrace}")
    own = end(1, status=134, output=f"  what():  CUDA error: uncorrectable ECC error\n{backtrace}", time=2)
    assert first_failed([peer, own]) == own and "uncorrectable ECC error" in failure(own, "").evidence


def test_retries_are_counted_and_an_error_that_repeats_gets_one():
    error, again = (failure(end(rank, output=TRACEBACK.format(rank)), "/job") for rank in (0, 1))
    killed, preempted = failure(end(status=137), ""), Incident(kind="preempted", cause="")
    assert refusal(history(killed, preempted, killed), Policy(retries=2)) is None
    assert "no retry left" in refusal(history(killed, killed), Policy(retries=1))
    assert "same error" in refusal(history(error, again), Policy(retries=9))
    assert refusal(history(error, killed, again), Policy(retries=9)) is None


def test_a_history_is_read_past_broken_lines_and_later_fields():
    line = json.dumps(json.loads(Incident(kind="hang", cause="x").as_line()) | {"later": 1})
    text = f'{line[:30]}\n[]\n{{"version": 1, "event": "later"}}\n{line}\n{line}\n'
    assert [each.cause for each in History.parse(text).incidents] == ["x"]


def test_time_is_lost_from_a_failures_onset_until_the_next_attempt():
    hang = Incident(kind="hang", cause="", unseen=30, time="2026-01-01T10:00:00Z")
    assert History([hang, Start(attempt=1, time="2026-01-01T10:00:08Z")]).lost_seconds(hang.moment) == 38
    assert History([hang]).lost_seconds(hang.moment + timedelta(seconds=100)) == 130


def test_an_incident_that_has_passed_is_not_ongoing():
    slow = Incident(kind="slow", cause="", is_fatal=False)
    assert History([Start(), slow]).ongoing == [slow]
    assert History([Start(), slow, Recovery(kind="slow")]).ongoing == History([slow, Start(attempt=1)]).ongoing == []


def test_only_the_main_threads_stacks_are_read():
    recording = "thread (7): MainThread;<module> (/a b;c (1)/t.py:6);f (/t.py:2) 3\nthread (8): Other;g (/t.py:1) 9\n"
    assert spy.parse(recording, 7) == {(("/a b;c (1)/t.py", 6, "<module>"), ("/t.py", 2, "f")): 3}


def test_an_attempt_that_was_cut_off_leaves_the_next_one_alone(tmp_path):
    watcher = Watcher(directory=str(tmp_path), policy=Policy(retries=1))
    (tmp_path / "history").write_text(Start().as_line() + Start(attempt=1).as_line())
    (tmp_path / "orders").write_text("1 0")
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    assert conclude(watcher, 0, 137, is_ending=False) == 137
    assert {path: path.read_text() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("field", [{"nodes": None}, {"attempt": "1"}, {"cause": 7}, {"kind": []}, {"unseen": None}])
def test_a_line_with_a_value_of_the_wrong_type_is_passed_over(field):
    good = Incident(kind="hang", cause="It hangs.", nodes=["n1"], ranks=[0], is_fatal=False)
    bad = json.dumps(json.loads(good.as_line()) | field)
    assert History.parse(f"{Start().as_line()}{good.as_line()}{bad}\n{'[' * 9999}").ongoing == [good]


@pytest.mark.parametrize(("killed_at", "kinds"), [(998.5, ["killed"]), (1000.5, [])])
def test_a_rank_that_dies_of_a_cancel_is_no_incident(tmp_path, monkeypatch, killed_at, kinds):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(allocation, "_ask", lambda *_: "COMPLETING 0 N/A 1000 UNLIMITED")
    (directory := Directory(str(tmp_path))).note(Start())
    (tmp_path / "0.0.end").write_text("0 n1 143 0 0\n")
    os.utime(tmp_path / "0.0.end", (killed_at, killed_at))
    conclude(Watcher(directory=str(tmp_path), policy=Policy(retries=1), ranks=1, workplace="/"), 0, 143, True)
    assert [each.kind for each in directory.history().incidents] == kinds
