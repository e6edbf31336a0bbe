"""`run`, through the launchers that need only PyTorch."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import jobs
from tests.support.jobs import EXAMPLES, SLEEPERS, run, running

TWO = "--hosts n1,n2 --per-node 1"
OPTIONS = {
    "mpirun": "--launcher mpirun",
    "srun": "--launcher srun",
    "sbatch": "--launcher sbatch --env train",
    "torchrun": "--launcher torchrun",
}


def launchers(*quick):
    """All four, of which these are in the default tier."""
    marked = [pytest.param(OPTIONS[name], id=name, marks=() if name in quick else pytest.mark.slow) for name in OPTIONS]
    return pytest.mark.parametrize("options", marked)


@launchers(*OPTIONS)
def test_it_trains_across_two_nodes(cluster, options):
    answer = run(cluster, f"{TWO} {options} --env train --send {EXAMPLES}/torch_ddp.py", "python", "torch_ddp.py")
    jobs.assert_trained(answer.stdout)


@launchers("mpirun", "srun")
def test_arguments_arrive_as_typed(cluster, options):
    jobs.assert_arguments_arrive(cluster, options)


@launchers()
def test_ranks_are_numbered(cluster, options):
    jobs.assert_ranks_are_numbered(cluster, options)


@launchers("srun")
def test_a_failed_rank_ends_the_job_with_its_status(cluster, options):
    jobs.assert_a_failure_ends_the_job(cluster, options)


@launchers("mpirun")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_no_rank_outlives_the_command(cluster, options, how):
    with running(cluster, f"{TWO} {options}", *SLEEPERS["plain"]) as process:
        assert jobs.leftovers(cluster)
        process.send_signal(how)
        assert process.wait(60) == (130 if how == signal.SIGINT else -how)
    jobs.assert_soon_gone(cluster, 0 if how == signal.SIGINT else 30)


def test_by_default_it_is_a_rank_on_every_slot_through_slurm(cluster):
    slots = sum(map(int, re.findall(r"slots=(\d+)", cluster.sh("n1", "cat /etc/cluster-setup/hostfile"))))
    show = 'echo "$(id -un) $PWD ${SLURM_JOB_ID:+slurm} $A $1"; printf unended >&2'
    answer = run(cluster, "--tag --expand -x 'A=$b {rank}'", "sh", "-c", show, "sh", "--task_index={rank}")
    lines = {f"[{rank}] trainer /srv/share slurm $b {rank} --task_index={rank}" for rank in range(slots)}
    assert set(answer.stdout.splitlines()) == lines and "[0] unended" in answer.stderr
    log = cluster.lab.directory / re.search(r"Log: (\S+)", answer.stderr)[1]
    assert all(line in log.read_text() for line in lines)


@pytest.mark.slow
class TestFurther:
    def test_two_jobs_at_once_do_not_collide(self, cluster):
        def train(launcher):
            options = f"{TWO} --launcher {launcher} --env train --send {EXAMPLES}/torch_ddp.py"
            return run(cluster, options, "python", "torch_ddp.py").stdout

        for output in ThreadPoolExecutor().map(train, ["torchrun", "torchrun", "srun", "srun"]):
            jobs.assert_trained(output)

    def test_ending_one_job_leaves_another_running(self, cluster):
        with running(cluster, f"{TWO} --launcher mpirun", *SLEEPERS["plain"]) as other:
            run(cluster, f"{TWO} --launcher mpirun", "false", status=1)
            assert other.poll() is None and jobs.leftovers(cluster).count("sleep 4321") >= 4
        jobs.assert_soon_gone(cluster)

    def test_the_error_shown_is_the_cause_and_not_its_echo(self, cluster):
        program = """import atexit, os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == 1:
    atexit.register(time.sleep, 4)
    dist.destroy_process_group()
    raise SystemExit(print("no such data set") or 3)
dist.all_reduce(torch.ones(1))"""
        said = run(cluster, f"{TWO} --env train", "python", "-c", program, status=3).stderr
        assert "Rank 1 on n2 failed first: it ended with status 3." in said and said.endswith("| no such data set\n")

    def test_ranks_that_ignore_signals_end_when_the_controller_falls_silent(self, cluster):
        with running(cluster, f"{TWO} --launcher mpirun", *SLEEPERS["stubborn"]) as process:
            process.send_signal(signal.SIGSTOP)
            jobs.assert_soon_gone(cluster, 100)
            process.send_signal(signal.SIGCONT)
            assert process.wait(90) == 1 and "The connection to" in process.stderr.read()

    def test_a_job_that_waits_in_the_queue_is_withdrawn(self, cluster):
        with running(cluster, "", *SLEEPERS["plain"]):
            with running(cluster, "--launcher sbatch", "true", ranks=0) as waiting:
                while "Submitted" not in waiting.stderr.readline():
                    assert waiting.poll() is None
                waiting.send_signal(signal.SIGINT)
                assert waiting.wait(60) == 130
            assert cluster.sh("n1", "squeue --noheader --format=%T") == "RUNNING"
        jobs.assert_soon_gone(cluster)

    @pytest.mark.parametrize("launcher", OPTIONS)
    def test_what_is_printed_works_without_us(self, cluster, launcher):
        share = cluster.lab.directory / "share"
        (share / "torch_ddp.py").write_text((EXAMPLES / "torch_ddp.py").read_text())
        options = f"{TWO} --launcher {launcher} --env train --print"
        (share / "job.sh").write_text(run(cluster, options, "python", "torch_ddp.py", "it's $odd").stdout)
        start = "id=$(sbatch --parsable --wait job.sh); cat slurm-$id.out" if launcher == "sbatch" else "bash job.sh"
        jobs.assert_trained(cluster.sh("n1", f"cd /srv/share; {start}", "trainer"))

    def test_a_detached_job_goes_on_alone(self, cluster):
        options = f"--detach --nodes 2 --per-node 1 --partition main --time 5 --send {EXAMPLES} --env train"
        answer = run(cluster, options, "sh", "-c", "sleep 3; python torch_ddp.py")
        id, output = int(answer.stdout), re.search(r"goes to (\S+);", answer.stderr)[1]
        assert cluster.sh("n1", f"squeue --noheader --job {id} --format='%P %l %D'") == "main 5:00 2"
        jobs.assert_trained(cluster.sh("n1", f"while squeue -h | grep -q .; do sleep 1; done; cat {output}"))

    @pytest.mark.parametrize("launcher", ["mpirun", "srun"])
    def test_an_mpi_program_runs_as_root_too(self, cluster, launcher):
        source = EXAMPLES.parent / "cluster_setup/features/smoke/programs/train_mpi.c"
        build = 'mpicc -o "train$RANK" train_mpi.c && exec "./train$RANK"'
        said = run(cluster, f"{TWO} --launcher {launcher} --user root --send {source}", "sh", "-c", build).stdout
        assert len(re.findall(r'RESULT .*"world_size": ?2\b', said)) == 2

    def test_nothing_comes_from_outside_the_environment(self, cluster):
        site = "~trainer/.local/lib/python3.11/site-packages"
        plant = f"mkdir -p {site}; touch {site}/stray.py; sed -i '1i export PYTHONPATH={site}' ~trainer/.bashrc"
        with cluster.broken("n1", plant, "rm -r ~trainer/.local; sed -i 1d ~trainer/.bashrc"):
            answer = run(cluster, "--hosts n1 --per-node 1 --env train", "python", "-c", "import stray", status=1)
        assert "  | ModuleNotFoundError: No module named 'stray'" in answer.stderr

    def test_a_node_that_is_down_stops_the_job_unless_fewer_will_do(self, cluster):
        with cluster.broken("n2", "systemctl stop ssh", "systemctl start ssh"):
            assert "n2: the node cannot be reached over SSH" in run(cluster, "", "true", status=1).stderr
            for launcher in ("srun", "mpirun"):
                said = run(cluster, f"--launcher {launcher} --nodes 2 --per-node 1", "uname", "-n").stdout
                assert sorted(said.split()) == ["n1", "n3"]

    @pytest.mark.parametrize(
        ("options", "command", "status", "says"),
        [
            ("", "no-such-program", 127, "give --env"),
            ("", "echo one", 127, "Leave out the quotes"),
            ("--dir /nowhere", "true", 1, "cannot enter /nowhere on n"),
            ("--launcher-args=--no-such-option", "true", 255, "The launcher failed"),
            ("--launcher deepspeed", "true", 1, "needs an environment with deepspeed"),
            ("--partition big", "true", 1, "They are in: main"),
        ],
    )
    def test_a_mistake_is_named(self, cluster, options, command, status, says):
        assert says in run(cluster, f"{TWO} {options}", command, status=status).stderr
        assert jobs.leftovers(cluster) == []

    def test_a_script_that_was_not_sent_is_pointed_out(self, cluster):
        assert "Give --send" in run(cluster, TWO, "sh", __file__, status=2).stderr

    def test_a_job_whose_time_is_up_is_told_so(self, cluster):
        shorten = "scontrol update job $SLURM_JOB_ID EndTime=now+1; sleep 300"
        said = run(cluster, "--nodes 1 --per-node 1 --user root --time 1", "sh", "-c", shorten, status=143).stderr
        assert said.endswith("Slurm ended the job: time limit.\n")

    @pytest.mark.parametrize("launcher", ["sbatch", "torchrun"])
    def test_smoke_proves_a_launcher(self, cluster, launcher):
        done = cluster.command("smoke", cluster.inventory, "--launcher", launcher, "--json").json["smoke"]["jobs"]
        assert {(job["launcher"], job["status"], job["world_size"]) for job in done} == {(launcher, "passed", 3)}
        assert done[-1]["program"] == "pytorch"
