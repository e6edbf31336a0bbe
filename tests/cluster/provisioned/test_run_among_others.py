"""A job's files are its user's alone, whatever another user has prepared, and none of its processes outlives it."""

import re

import pytest

from cluster_setup.core.shell import BASH, program, words
from cluster_setup.features.jobs.guards import Guards
from tests.support import jobs
from tests.support.jobs import run

ONE = "--hosts n2 --per-node 1"
OTHER = "admin"


@pytest.fixture
def share(cluster):
    """Yields a directory of the other user's. What the test leaves on the share is removed."""
    aside = "mkdir .aside; mv ./*-jobs* slurm-* .aside 2>/dev/null"
    back = "rm -rf ./*-jobs* slurm-* theirs victim; mv .aside/* . 2>/dev/null; rmdir .aside; chmod 1777 ."
    with cluster.broken("n1", f"cd /srv/share && {{ {aside}; :; }}", f"cd /srv/share && {{ {back}; }}"):
        cluster.sh("n1", "mkdir -m 777 /srv/share/theirs", OTHER)
        yield "/srv/share/theirs"


@pytest.fixture
def secret(cluster):
    path = cluster.lab.directory / ".env"
    path.write_text("TOKEN=1234\n")
    yield path
    path.unlink()


def link_the_next_outputs(cluster):
    """Returns the file that the links lead to, which the job's user can write."""
    last = int(cluster.sh("n1", "id=$(sbatch --parsable --hold --wrap true); scancel $id; echo $id", "trainer"))
    cluster.sh("n1", "echo precious >/srv/share/victim", "trainer")
    cluster.sh("n1", f"for id in $(seq {last} {last + 5}); do ln -s victim /srv/share/slurm-$id.out; done", OTHER)
    # The kernel follows no such link in a sticky directory that all can write to, but it does in one for a group.
    cluster.sh("n1", "chmod -t /srv/share")
    return "/srv/share/victim"


@pytest.mark.parametrize(
    ("user", "trap"), [("trainer", "mkdir -m 777 trainer-jobs trainer-jobs.aaaaaa"), ("root", "ln -s theirs root-jobs")]
)
def test_what_is_sent_is_private_although_its_place_was_taken(cluster, share, secret, user, trap):
    cluster.sh("n1", f"cd /srv/share && {trap}", OTHER)
    answer = run(cluster, f"{ONE} --user {user} --send {secret}", "sh", "-c", "cat .env; pwd -P")
    token, directory = answer.stdout.split()
    assert token == "TOKEN=1234"
    assert cluster.sh("n1", f"stat -c '%U %a' {directory}/.. {directory} {directory}/.env").splitlines() == [
        f"{user} {mode}" for mode in (711, 700, 600)
    ]
    assert (cluster.lab.directory / re.search(r"Log: (\S+)", answer.stderr)[1]).stat().st_mode & 0o777 == 0o600


def test_a_copy_that_is_replaced_while_its_job_waits_is_not_run(cluster, share, secret):
    cluster.sh("n1", "chmod -t /srv/share")
    answer = run(cluster, f"{ONE} --detach --launcher-args=--hold --send {secret}", "touch", "ran")
    id, directory = int(answer.stdout), re.search(r"works in (\S+)\.\n", answer.stderr)[1]
    cluster.sh("n1", f"cd /srv/share; mv trainer-jobs trainer-jobs.old; mkdir -p -m 777 {directory}", OTHER)
    cluster.sh("n1", f"scontrol release {id}; while squeue -h -j {id} | grep -q .; do sleep 0.2; done")
    assert "chmod +t /srv/share" in answer.stderr
    assert cluster.sh("n1", f"ls {directory}") == f"slurm-{id}.out"
    assert "another user has replaced" in cluster.sh("n1", f"cat {directory}/slurm-{id}.out")


@pytest.mark.parametrize("how", ["--detach", "--launcher sbatch", "--launcher sbatch --print"])
def test_a_link_in_place_of_slurms_output_is_not_followed(cluster, share, how):
    victim = link_the_next_outputs(cluster)
    answer = run(cluster, f"{ONE} {how}", "echo", "trained")
    if "--print" in how:
        cluster.sh("n1", f"{words('printf', '%s', answer.stdout)} | sbatch", "trainer")
    cluster.sh("n1", "while squeue -h | grep -q .; do sleep 0.2; done")
    assert cluster.sh("n1", f"cat {victim}") == "precious"
    output = cluster.sh("n1", "find /srv/share -maxdepth 1 -name 'slurm-*' -type f")
    assert cluster.sh("n1", f"stat -c '%U %a' {output}; cat {output}") == "trainer 600\ntrained"
    if how == "--detach":
        assert f"goes to {output};" in answer.stderr
    elif how == "--launcher sbatch":
        assert answer.stdout == "trained\n"


@pytest.mark.parametrize("launcher", ["mpirun", "srun", "torchrun"])
def test_a_child_that_detaches_at_once_ends_with_its_job(cluster, launcher):
    detach = "setsid --fork env -i sleep 4321 >/dev/null 2>&1; echo $CLUSTER_SETUP_JOB; cat /proc/self/cgroup"
    said = run(cluster, f"{ONE} --launcher {launcher}", "sh", "-c", detach).stdout
    assert jobs.leftovers(cluster) == []
    assert f"/cluster-setup-{said.split()[0]}/rank\n" in said


@pytest.mark.slow
def test_a_rank_stays_in_a_cgroup_of_slurms_and_is_ended_there(cluster):
    """A lab's containers give Slurm no cgroups, so the test makes one as Slurm does under cgroup v2."""
    guards = Guards(None, "job-0000test", "root")
    guard = words(BASH, "-c", program(guards.script(["port 1"])).quoted)
    rank = f'echo $$ >$step/cgroup.procs; exec {guards.join_directory}/rank sh -c "$0"'
    work = "setsid --fork env -i sleep 4321 >/dev/null; grep -E '^0::|name=systemd' /proc/self/cgroup >&2"
    script = f"""for tree in /sys/fs/cgroup/systemd /sys/fs/cgroup/unified /sys/fs/cgroup; do
            [ ! -e $tree/cgroup.procs ] || export step=$tree/job_1/step_0/user/task_0
        done; mkdir -p $step
        {{ until [ -p {guards.directory}/door ]; do sleep 0.1; done; {words("sh", "-c", rank, work)} 2>&3
        printf 'stop\\n\\n'; }} 3>$HOME/said | {guard}
        find ${{step%/step_0/*}} -depth -type d -delete && cat $HOME/said && rm $HOME/said"""
    said = cluster.sh("n3", script)
    assert said.startswith("ready\nstopped \n") and "/task_0" in said and "cluster-setup" not in said
    assert jobs.leftovers(cluster) == []
