"""Settings that change a provisioned cluster."""

import sys

import pytest

from tests.support.rig import TORCH

PASSWORD = 'it\'s $(a) "secret" \\n'
_LOG_IN = """
import os, paramiko
client = paramiko.SSHClient()
client.set_missing_host_key_policy(paramiko.AutoAddPolicy())
client.connect("198.18.0.12", username="root", password=os.environ["PW"], look_for_keys=False, allow_agent=False)
"""


@pytest.fixture(autouse=True)
def restore(cluster):
    yield
    cluster.converge()


@pytest.mark.slow
@pytest.mark.every_ci
def test_root_logs_in_by_password_only_while_asked(cluster):
    env = {"PW": PASSWORD}
    answer = cluster.converge(cluster.variant(root_login="password", root_password_env="PW"), env=env)
    assert "secret" not in answer.stdout + answer.stderr
    cluster.controller(sys.executable, "-c", _LOG_IN, env=env)
    cluster.converge()
    assert "Authentication" in cluster.controller(sys.executable, "-c", _LOG_IN, env=env, status=1).stderr


@pytest.mark.slow
def test_roots_password_can_be_a_hash(cluster):
    hashed = cluster.sh("n1", "openssl passwd -6 other")
    cluster.converge(cluster.variant(root_password_hash=hashed))
    assert cluster.everywhere("getent shadow root | cut -d: -f2") == [hashed] * 3


@pytest.mark.slow
@pytest.mark.every_ci
def test_a_match_block_that_wins_is_named_and_nothing_is_left(cluster):
    file = "/etc/ssh/sshd_config.d/50-site.conf"
    with cluster.broken(
        "n3", f"printf 'Match User root\\nPermitRootLogin no\\n' >{file}", undo=f"rm {file}; systemctl reload ssh"
    ):
        before = cluster.sh("n3", "cat /etc/ssh/sshd_config.d/*")
        assert cluster.provision("--no-smoke", status=1).blamed == [("sshd-override", ["n3"])]
        assert cluster.sh("n3", "cat /etc/ssh/sshd_config.d/*") == before


@pytest.mark.slow
def test_a_key_with_a_passphrase_is_kept_and_never_prompts(cluster):
    cluster.sh("n2", "ssh-keygen -p -P '' -N passphrase -f ~/.ssh/id_ed25519", "trainer")
    key = cluster.sh("n2", "cat ~trainer/.ssh/id_ed25519")
    cluster.converge()
    assert cluster.sh("n2", "ssh n3 hostname", "trainer") == "n3"
    assert cluster.sh("n2", "cat ~trainer/.ssh/id_ed25519") == key


@pytest.mark.slow
def test_the_head_need_not_compute_and_partitions_are_all_tried(cluster):
    partitions = {"a": {"nodes": ["n2"]}, "b": {"nodes": ["n3"], "default": True, "max_time": "1:00:00"}}
    inventory = cluster.variant(head_computes=False, slurm_partitions=partitions, conda_envs={})
    jobs = cluster.provision(inventory=inventory).json["smoke"]["jobs"]
    assert [(job["launcher"], job["nodes"]) for job in jobs] == [
        ("mpirun", ["n2", "n3"]),
        ("srun", ["n2"]),
        ("srun", ["n3"]),
    ]
    assert cluster.sh("n1", "sinfo -h -o '%P %N %l'").splitlines() == ["a n2 infinite", "b* n3 1:00:00"]
    assert cluster.sh("n1", "systemctl is-active slurmd", status=3) == "inactive"


@pytest.mark.slow
def test_an_environment_follows_its_file_and_survives_a_failed_update(cluster):
    file = cluster.lab.directory / "environment.yml"
    inventory = cluster.variant(conda_envs={**TORCH, "tools": {"file": file.name}})
    has = "/opt/miniconda3/envs/tools/bin/pip list --format=freeze | grep -E '^(six|idna)=='"
    file.write_text("dependencies:\n  - python=3.11\n  - pip:\n    - six==1.16.0\n")
    cluster.converge(inventory)
    assert cluster.everywhere(has) == ["six==1.16.0"] * 3

    file.write_text("dependencies:\n  - python=3.11\n  - pip:\n    - six==0.0.0.1\n")
    assert "six==0.0.0.1" in cluster.provision(inventory=inventory, status=1).errors[0]["evidence"]
    assert cluster.everywhere(has) == ["six==1.16.0"] * 3
    assert cluster.provision("--dry-run", inventory=inventory).changes[0] == (
        "n1",
        "rebuild the conda environment tools",
    )

    file.write_text("dependencies:\n  - python=3.11\n  - pip:\n    - idna==3.7\n")
    cluster.converge(inventory)
    assert cluster.everywhere(has) == ["idna==3.7"] * 3


@pytest.mark.slow
def test_a_held_package_lock_is_waited_for_and_then_named(cluster):
    hold = "import os, time; os.lockf(os.open('/var/lib/dpkg/lock-frontend', os.O_RDWR), os.F_LOCK, 0); time.sleep(99)"
    start = f'systemd-run --unit holder /opt/miniconda3/bin/python -c "{hold}"'
    with cluster.broken("n2", start, undo="systemctl stop holder || true"):
        inventory = cluster.variant(packages=["tree"], package_lock_timeout=1)
        answer = cluster.provision("--no-smoke", "--limit", "n2", inventory=inventory, status=1)
        assert answer.blamed == [("dpkg-lock", ["n2"])]
        assert "python (PID" in answer.errors[0]["evidence"]
        cluster.sh("n2", "touch /var/lib/dpkg/updates/0001; systemd-run sh -c 'sleep 15; systemctl stop holder'")
        assert cluster.converge(cluster.variant(packages=["tree"]), "--limit", "n2").changes == [("n2", "install tree")]


def test_a_foreign_slurm_is_replaced_only_on_request(cluster):
    cluster.sh("n2", "sed -i 1d /etc/slurm/slurm.conf")
    theirs = cluster.sh("n2", "cat /etc/slurm/slurm.conf")
    assert cluster.provision(status=1).blamed == [("slurm-foreign", ["n2"])]
    cluster.converge(None, "--take-over", "slurm")
    assert cluster.sh("n2", "cat /etc/slurm.before-cluster-setup/slurm.conf") == theirs


def test_a_users_deploy_runs_as_root_in_the_same_run(cluster):
    deploy = cluster.lab.directory / "mine.py"
    deploy.write_text(
        "\ufefffrom pyinfra import host\nfrom pyinfra.operations import files\nprint('noise')\n"
        "files.line(name='Greet', path='/etc/greeting', line=host.data.vars['word'] + ' ' + host.name)\n"
    )
    inventory, expected = cluster.variant(vars={"word": "hello"}), [(node, "Greet") for node in cluster.nodes]
    assert cluster.provision("--dry-run", "--deploy", deploy, inventory=inventory).changes == expected
    assert cluster.converge(inventory, "--deploy", deploy).changes == expected
    assert cluster.everywhere("cat /etc/greeting") == ["hello n1", "hello n2", "hello n3"]


@pytest.mark.parametrize(
    ("body", "nodes", "evidence"),
    [
        ("server.shell(['echo no luck >&2; test $(hostname) != n2'])", ["n2"], "no luck"),
        ("1 / 0", ["n1", "n2", "n3"], "line 2: ZeroDivisionError"),
    ],
)
def test_a_failing_deploy_fails_the_run(cluster, body, nodes, evidence):
    deploy = cluster.lab.directory / "mine.py"
    deploy.write_text(f"from pyinfra.operations import server\n{body}\n")
    answer = cluster.provision("--no-smoke", "--deploy", deploy, status=1)
    assert answer.blamed == [("deploy-failed", nodes)]
    assert evidence in answer.errors[0]["evidence"]
