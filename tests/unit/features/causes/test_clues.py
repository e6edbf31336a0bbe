import pytest

from cluster_setup.features.causes import record, replay
from cluster_setup.features.causes.clues import Step, find_clues, is_likely
from cluster_setup.features.causes.record import Past
from cluster_setup.features.causes.snapshot import HOME_KINDS, LOGIN_KINDS, SYSTEM_KINDS, Snapshot
from cluster_setup.features.causes.wording import masked, statement

BASE = {
    "file\t/etc": "755 root:root d\t50",
    "file\t/etc/motd": "644 root:root f 1-1\t50",
    "file\t/etc/slurm/a.conf": "644 root:root f 2-2\t50",
    "file\t/etc/slurm": "755 root:root d\t50",
    "sysctl\tvm.swappiness": "60",
    "mount\t/tmp": "tmpfs rw,nosuid",
    "variable\tX": "hidden 1",
}
SLURM = Step("slurm", "srun: error: task 0 failed")
MOTD = {"file\t/etc/motd": "644 root:root f 9-9\t200"}
CONF = {"file\t/etc/slurm/a.conf": "600 root:root f 2-2\t200"}


def state(changes=None, own="n2"):
    items = BASE | {"file\t/etc/hostname": f"644 root:root f {own}\t50"} | (changes or {})
    found = Snapshot()
    found.add(
        "".join(f"{key}\t{value}\n" for key, value in items.items() if value),
        (*SYSTEM_KINDS, *HOME_KINDS, *LOGIN_KINDS, "installed"),
    )
    return found


def verdict(changes, peers=({}, {}), before=None, step=SLURM, has_record=True):
    others = {f"p{number}": state(each, f"p{number}") for number, each in enumerate(peers)}
    past = Past(100, "then", state(before) if has_record else None)
    clues = find_clues("n2", state(changes), others, True, past, step)
    return statement(clues[0]) if is_likely(clues) else None


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("peers", [[{}], [{}, {}]])
def test_what_the_step_uses_beats_a_harmless_change(has_record, peers):
    said = verdict(MOTD | CONF, peers, has_record=has_record)
    assert said == "/etc/slurm/a.conf has mode 600 and owner root:root, not 644 and root:root"


def test_what_the_step_names_beats_what_it_merely_uses():
    assert verdict(MOTD | CONF, step=Step("slurm", "cannot read /etc/motd.")) == "/etc/motd has other content"


@pytest.mark.parametrize(("down", "said"), [("slurmd", None), ("slurmdbd", "the unit slurmd.service is failed")])
def test_only_the_failing_daemons_own_unit_is_a_mere_effect(down, said):
    assert verdict({"unit\tslurmd.service": "failed"}, step=Step("slurm", f"{down} has failed")) == said


@pytest.mark.parametrize(
    ("path", "is_blamed"),
    [("/opt/tool/notes.h", False), ("/usr/lib/slurm/x", True), ("/usr/local/lib/libz.so.1", True)],
)
def test_new_software_is_blamed_only_if_the_step_can_use_it(path, is_blamed):
    assert bool(verdict({f"installed\t{path}": "644 root:root f 1\t200"})) == is_blamed


def test_of_equals_the_newest_wins_but_not_one_that_a_fix_has_set_aside():
    times = {"b": 300, "c": 200, "d.off": 400}
    new = {f"file\t/etc/slurm/{name}": f"644 root:root f 1\t{time}" for name, time in times.items()}
    assert verdict(CONF | new) == "/etc/slurm/b is new"


@pytest.mark.parametrize(("peers", "said"), [([{}], None), ([{}, {}], "/etc/slurm/a.conf is missing")])
def test_without_a_record_one_peer_does_not_show_that_a_file_has_gone(peers, said):
    gone = {"file\t/etc/slurm": "755 root:root d\t200", "file\t/etc/slurm/a.conf": None}
    assert verdict(gone, peers, has_record=False) == said


@pytest.mark.parametrize(
    ("changes", "peers", "before"),
    [
        ({}, [{}], None),
        (CONF, [{}, {}], CONF),  # It has worked with that.
        (CONF, [CONF, {}], None),  # Another node works with it.
        (MOTD, [{}, {}], None),  # Nothing ties it to the step.
        ({"variable\tX": "hidden 2", "sysctl\tvm.swappiness": "1"}, [{}], None),  # Nothing tells them apart.
    ],
)
def test_the_cause_is_not_known(changes, peers, before):
    assert verdict(changes, peers, before) is None


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"mount\t/tmp": "tmpfs rw,nosuid,noexec"}, "the mount on /tmp has noexec in place of nothing"),
        ({"variable\tX": "hidden 2"}, "the job user's variable X has another value"),
        ({"file\t/etc/slurm": None, "file\t/etc/slurm/a.conf": None}, "/etc/slurm is missing"),
        (
            {"file\t/etc/slurm/b": "755 root:root d\t200", "file\t/etc/slurm/b/c": "644 root:root f 1\t200"},
            "/etc/slurm/b/c is new",
        ),
        ({"process\tslurmd": "stopped (PID 7)"}, "the process slurmd is stopped (PID 7)"),
    ],
)
def test_a_lone_change_is_put_in_words(changes, said):
    assert verdict(changes) == said


def test_what_a_dead_daemon_lacks_is_no_cause():
    running = {"unit\tslurmd.service": "active", "listener\t6818": "slurmd", "daemon\tslurmd's Umask": "0022"}
    dead = {"unit\tslurmd.service": "failed"}
    assert verdict(dead, [running, running], running, Step("slurm", "slurmd has failed")) is None


def test_a_change_on_every_node_is_found_by_the_record_alone():
    clues = find_clues("n2", state(CONF), {"n1": state(CONF, "n1")}, False, Past(100, "then", state()), SLURM)
    assert is_likely(clues) and clues[0].key.name == "/etc/slurm/a.conf"


def test_a_user_cannot_forge_an_item_of_the_system():
    found = Snapshot()
    found.add("sysctl\tkernel.core_pattern\t|/tmp/x\nhome\t/h/a\tnonsense\nhome\t/h/b\t600 a:a f 1\n", ["home"])
    assert [key.name for key in found.values] == ["/h/b"]


def test_a_record_of_another_version_is_passed_over():
    assert record.parse("100.5\nversion 2 time 7\nsysctl\ta\tb\n") == Past(105, "it was provisioned")
    assert record.parse("100.5\nversion 1 time 7\nsysctl\ta\tb\n").snapshot.values == {("sysctl", "a"): "b"}


@pytest.mark.parametrize(
    "line",
    [
        "export HF_TOKEN=s3cr3t",
        "db_password: 's3cr3t and more'",
        "bindpw s3cr3t",
        "it is eyJhbGciOi.s3cr3t.abc",
        'Acquire::http::Proxy "http://me:s3cr3t@proxy:3128";',
        "curl https://hooks.example.org/T1/s3cr3t",
        "use ghp_s3cr3t0123456789abcdefghij now",
    ],
)
def test_secrets_are_masked(line):
    assert "s3cr3t" not in masked(line) and "***" in masked(line)


def test_only_what_no_healthy_node_says_is_kept():
    common = '[pid 7] openat(AT_FDCWD, "/etc/shadow", O_RDONLY) = -1 EACCES (Permission denied)\n'
    own = 'openat(AT_FDCWD, "/etc/a", O_RDONLY) = 3\nmkdir("/tmp/x1", 0700) = -1 EROFS (Read-only file system)\n'
    log = "sshd[1]: error: no route\nkernel: all is well\n"
    trace = replay.parse(common + own, log).without([replay.parse(common, "sshd[22]: error: no route")])
    assert (trace.lines, trace.touched) == (["mkdir /tmp/x1: EROFS (Read-only file system)"], {"/etc/a"})


@pytest.mark.parametrize("item", ["listener\t6010", "firewall\t-A INPUT -j DROP", "module\tnouveau"])
def test_every_step_depends_on_the_kernels_state(item):
    assert item.partition("\t")[2] in verdict(MOTD | {item: "present"})


def test_the_traces_of_verify_itself_are_left_out():
    log = """slurmd[7]: error: service_connection: slurm_receive_msg: Zero Bytes were transmitted or received
slurmctld[8]: _slurm_rpc_kill_job: REQUEST_KILL_JOB JobId=3 uid 1000
kernel: Out of memory: Killed process 9"""
    assert replay.parse("", log).lines == ["kernel: Out of memory: Killed process 9"]
