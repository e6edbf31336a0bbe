"""The users' commands, in each of the three ways."""

import os
import re
import signal
import sys

import pytest

from tests.support import jobs
from tests.support.tiers import slow_except

WAYS = slow_except(["laptop", "n2", "inventory"], ["laptop", "n1", "n2", "inventory"])
ONE = "--nodes 1 --per-node 1"
# It waits for a file called go, which it takes away.
WAITER = "sh -c 'echo started; until rm /srv/share/go 2>/dev/null; do sleep 0.2; done; echo ended'"


def go(cluster, user="ana"):
    cluster.sh("n1", "touch /srv/share/go", user)


@pytest.mark.parametrize("way", WAYS)
def test_from_a_folder_to_a_named_job_its_log_and_its_results(cluster, ana, way):
    script = "mkdir -p out; echo $RANK >out/$RANK; echo said $RANK"
    if way in cluster.nodes:
        cluster.sh(way, f"mkdir -p ~/project; echo '{script}' >~/project/work.sh", "ana")
    (ana.folder / "work.sh").write_text(script)
    id = ana.submit(f"--name first --per-node 1 --send {'project' if way in cluster.nodes else '.'} -- sh work.sh", way)
    assert sorted(ana("logs --follow first", way).stdout.splitlines()) == ["said 0", "said 1"]
    (job,) = ana("jobs first --json", way).json["jobs"]
    assert (job["id"], job["name"], job["user"], job["state"], job["nodes"]) == (
        id,
        "first",
        "ana",
        "done",
        ["n1", "n2"],
    )
    assert re.search(rf"(?m)^{id} +first +ana +done", ana("jobs", way).stdout)
    ana(f"fetch first out {way}", way)
    assert (
        cluster.sh(way, f"cat {way}/1", "ana") if way in cluster.nodes else (ana.folder / way / "1").read_text().strip()
    ) == "1"
    assert "The job's directory has: " in ana("fetch first absent", way, status=1).stderr


@pytest.mark.parametrize("way", WAYS)
def test_a_watched_job_keeps_its_streams_apart_names_its_failed_rank_and_has_a_log(ana, way):
    failing = "sh -c 'echo out $RANK; [ $RANK = 0 ] && sleep 50; sleep 1; echo the real error >&2; exit 7'"
    answer = ana(f"run --name watched --per-node 1 -- {failing}", way, status=7)
    assert sorted(answer.stdout.splitlines()) == ["out 0", "out 1"]
    assert re.search(
        r"Rank 1 on n2 failed( first)?: it ended with status 7.\n  \| out 1\n  \| the real error", answer.stderr
    )
    assert {"out 0", "the real error"} <= set(ana("logs watched").stdout.splitlines())


def test_one_user_can_neither_read_nor_end_anothers_job(cluster, ana, bo):
    id = ana.submit(f"--name private {ONE} --send . -- {WAITER}")
    directory = ana.await_state(id, "running")["directory"]
    for line in (f"logs {id}", f"cancel {id}", f"fetch {id} .", f"forward {id} 8888"):
        assert "That job is ana's" in bo(line, status=1).stderr
    assert "bo has no job called private" in bo("logs private", status=1).stderr
    cluster.sh("n1", f"cat {directory}/slurm-{id}.out", "bo", status=1)
    assert bo("jobs --json").json["jobs"] == [] and id in [job["id"] for job in bo("jobs --all --json").json["jobs"]]
    assert "Cancelled" in ana("cancel private", "n2").stderr and ana.job(id)["state"] == "cancelled"


def test_cancel_names_the_namesakes_that_it_leaves_and_an_ended_jobs_log_says_how_it_ended(ana):
    first, second = (ana.submit(f"--name twin {ONE} -- {WAITER}") for _ in range(2))
    ana.await_state(second, "running")
    assert f"Other jobs of that name go on: {first}." in ana("cancel twin").stderr
    ana.await_state(second, "cancelled")
    assert f"Job {second} is over: it was cancelled." in ana("logs --follow twin").stderr


def test_a_job_that_slurm_refuses_is_not_listed_as_one_that_ran(ana):
    assert "Slurm refused" in ana(f"run --detach --name huge {ONE} --memory 999t -- true", status=1).stderr
    assert ana.job("huge")["started"] is None and "never started" in ana.job("huge")["reason"]


def test_following_a_log_is_left_and_taken_up_freely(cluster, ana):
    id = ana.submit(f"{ONE} -- {WAITER}")
    with ana.started(f"logs -f {id}") as first:
        assert first.stdout.readline() == "started\n"
        os.killpg(first.pid, signal.SIGINT)
        assert first.wait() == 130
    with ana.started(f"logs -f {id}") as second:
        assert second.stdout.readline() == "started\n"
        go(cluster)
        assert (second.stdout.read(), second.wait()) == ("ended\n", 0)


def test_a_closed_laptop_loses_nothing_but_ctrl_c_ends_the_job(cluster, ana):
    with ana.started(f"run --name left {ONE} -- {WAITER}") as process:
        assert process.stdout.readline() == "started\n"
    cluster.sh("n1", "pkill -KILL -u ana -x sshd || true")
    go(cluster)
    assert ana("logs --follow left").stdout == "started\nended\n" and ana.job("left")["state"] == "done"
    with ana.started(f"run --name stopped {ONE} -- {WAITER}") as process:
        assert process.stdout.readline() == "started\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130
    ana.await_state("stopped", "cancelled", "failed")
    jobs.assert_soon_gone(cluster)


def test_a_waiting_job_says_why_and_status_shows_who_has_the_nodes(ana, bo):
    first = ana.submit(f"--time 30 -- {WAITER}")
    ana.await_state(first, "running")
    second = bo.submit(f"{ONE} -- true")
    assert "cluster-setup" not in (reason := bo.job(second)["reason"]) and reason.startswith(
        ("it is next", "Slurm has yet")
    )
    status = bo("status --json", "n2").json
    held = {"job": first, "user": "ana", "devices": 0, "processors": status["nodes"][0]["processors"]}
    assert [(node["name"], node["state"], node["holders"]) for node in status["nodes"]] == [
        (name, "allocated", [held | {"device_indexes": []}]) for name in ("n1", "n2")
    ]
    assert [(job["id"], job["state"]) for job in status["jobs"]] == [(first, "running"), (second, "pending")]
    assert status["shares"][0]["path"] == "/srv/share" and status["shares"][0]["free_bytes"] > 0
    assert re.search(rf"n1, n2 +allocated .* ana \(job {first}\)", bo("status").stdout)


@pytest.mark.slow
def test_a_requeued_job_adds_to_its_log(cluster, ana):
    id = ana.submit(f"{ONE} -- {WAITER}")
    with ana.started(f"logs -f {id}") as following:
        assert following.stdout.readline() == "started\n"
        # Its credential is refused until some seconds after the requeue.
        cluster.sh(
            "n1",
            f"scontrol requeue {id}; until squeue -hj {id} -t pending | grep -q .; do sleep 0.2; done; "
            f"sleep 2; scontrol update job={id} StartTime=now",
        )
        ana.await_state(id, "running")
        go(cluster)
        assert re.search(r"(?s)has requeued the job.*\nstarted\nended\n$", following.stdout.read())
    assert ana(f"logs {id}").stdout.count("started\n") == 2


@pytest.mark.parametrize("way", slow_except(["laptop"], ["laptop", "inventory"]))
def test_a_port_on_the_nodes_loopback_reaches_the_laptop(cluster, ana, way):
    (ana.folder / "page").write_text("hello")
    id = ana.submit("--hosts n2 --per-node 1 --send page -- python3 -u -m http.server --bind 127.0.0.1 8765")
    with ana.started(f"logs -f {id}") as following:
        assert "Serving" in following.stdout.readline()
    with ana.started(f"forward {id} 8765", way) as forwarding:
        url = re.search(r"http://\S+", next(line for line in forwarding.stderr if "http://" in line))[0]
        get = f"import urllib.request as r; print(r.build_opener(r.ProxyHandler({{}})).open('{url}/page').read())"
        assert [cluster.controller(sys.executable, "-c", get).stdout for _ in range(2)] == ["b'hello'\n"] * 2
        ana(f"cancel {id}")
        assert forwarding.wait(30) == 0


@pytest.mark.parametrize("way", ["laptop", "n1", "inventory"])
def test_an_interactive_shell_is_inside_an_allocation(ana, way):
    answer = ana(
        "run --interactive --hosts n2",
        way,
        typed='echo "on $(uname -n) as $USER in job ${SLURM_JOB_ID:+yes}"; exit 4\n',
        status=4,
    )
    assert "on n2 as ana in job yes" in answer.stdout


@pytest.mark.parametrize("detach", ["", "--detach"])
def test_mpirun_runs_inside_an_allocation(ana, detach):
    numbers = "sh -c 'echo is $RANK $NODE_RANK $(uname -n) ${SLURM_JOB_ID:+allocated}'"
    ana(f"run --name mpi {detach} --launcher mpirun --per-node 2 -- {numbers}")
    said = re.findall(r"is (.*)", ana("logs -f mpi").stdout)
    assert sorted(said) == ["0 0 n1 allocated", "1 0 n1 allocated", "2 1 n2 allocated", "3 1 n2 allocated"]


def test_a_users_own_virtualenv_and_working_directory(cluster, ana):
    make = "mkdir -p /srv/share/ana; cd /srv/share/ana; python3 -m venv --without-pip env"
    run = "cluster-setup run --env env --per-node 1 -- python -c 'import os, sys; print(sys.prefix, os.getcwd())'"
    assert cluster.sh("n2", f"{make}; {run}", "ana").splitlines() == ["/srv/share/ana/env /srv/share/ana"] * 2


def test_a_job_of_plain_sbatch_is_served_too(cluster, ana):
    id = cluster.sh("n1", "cd /srv/share; sbatch --parsable --job-name 'my own' --wrap 'echo plain'", "ana")
    assert ana("logs -f 'my own'").stdout == "plain\n" and ana.job(id)["state"] == "done"


def test_a_login_is_greeted_and_a_command_is_not(cluster):
    assert len(cluster.sh("n2", "bash -lic true 2>/dev/null", "ana").splitlines()) == 3
    assert cluster.sh("n1", "ssh n2 true; bash -lc true", "ana") == ""


def test_the_tools_can_be_taken_off(cluster, ana):
    cluster.converge(cluster.variant(user_tools=False))
    assert cluster.everywhere("command -v cluster-setup", status=1) == ["", ""]
    assert "is not set up for the users' commands" in ana("jobs", status=1).stderr
    ana("jobs", "inventory")
    cluster.converge()
