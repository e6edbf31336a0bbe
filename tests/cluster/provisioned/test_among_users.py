"""What one user does to her own files costs her a finding, gives her nothing, and holds up nobody else."""

import pytest

HOMES = "/srv/share/among-users"
VAULT = "/opt/among-users-vault"
TOKEN = "hf_0123456789secret"
LOCAL = ("marker", "fifo", "zero", "huge", "keyless", "token")
SHARED = ("linker", "sshlink", "carol")
USERS = {
    **{name: {"uid": uid} for uid, name in enumerate(LOCAL, 2301)},
    **{name: {"uid": uid, "home": f"{HOMES}/{name}"} for uid, name in enumerate(SHARED, 2311)},
}
STAGES = ("--no-smoke", "--only", "users,nfs,ssh,mpi")
STATE = f"find {VAULT} -printf '%p %u %g %m %s %T@\\n'"


def inventory_of(cluster, *names):
    users = {name: USERS[name] for name in names} | cluster.settings["users"]  # Trainer comes last.
    return cluster.variant("among-users", users=users, conda_envs={})


def as_user(name, command):
    return f"runuser -u {name} -- sh -ec '{command}'"


@pytest.fixture(scope="module")
def crowd(first_run):
    """All but carol have been provisioned. Like the top of a share, `HOMES` is open to everyone."""
    cluster = first_run[0]
    cluster.everywhere(
        f"mkdir -p -m 1777 {HOMES}; mkdir -p {VAULT}/.ssh; echo root >{VAULT}/.ssh/authorized_keys; chmod 775 {VAULT}"
    )
    try:
        cluster.provision(*STAGES, inventory=inventory_of(cluster, *LOCAL, "linker", "sshlink"))
        yield cluster
    finally:
        homes = " ".join(f"/home/{name}" for name in LOCAL)
        cluster.everywhere(f"for user in {' '.join(USERS)}; do userdel $user; groupdel $user; done; true")
        cluster.everywhere(f"rm -rf {homes} {HOMES} {VAULT}")
        cluster.provision(*STAGES, inventory=cluster.without_envs)


def test_no_diff_shows_a_users_line(crowd):
    unfinished = f'printf "export A={TOKEN}" >>.ssh/authorized_keys; sed -i "1,5d" .ssh/authorized_keys'
    wrapped = f'sed -i "1a export B={TOKEN}" .bashrc; sed -i "1i export C={TOKEN}" .bashrc; chmod 600 .bashrc'
    crowd.sh("n2", as_user("token", f"cd ~token; {unfinished}; {wrapped}"))
    inventory = inventory_of(crowd, *LOCAL, "linker", "sshlink")
    dry = crowd.provision("--dry-run", *STAGES, inventory=inventory)
    assert dry.changes == [
        ("n2", "add our lines to /home/token/.ssh/authorized_keys"),
        ("n2", "update our lines in /home/token/.bashrc"),
    ]
    assert "+# BEGIN cluster-setup" in dry.stdout and TOKEN not in dry.stdout + dry.stderr


def test_each_fault_costs_its_user_a_finding_and_nothing_else(crowd):
    faults = {
        "marker": 'sed -i "/^# END cluster-setup/d" ~marker/.bashrc',
        "fifo": "cd ~fifo; rm .bashrc; mkfifo .bashrc",
        "zero": "ln -sf /dev/zero ~zero/.ssh/authorized_keys",
        "huge": "truncate -s 50G ~huge/.bashrc",
        "keyless": "cd ~keyless/.ssh; rm id_ed25519; mkfifo id_ed25519",
        "linker": f"cd {HOMES}; mv linker linker.old; ln -s {VAULT} linker",
        "sshlink": f"cd ~sshlink; mv .ssh ssh.old; ln -s {VAULT}/.ssh .ssh",
        "trainer": f"mkdir -m 777 {HOMES}/carol; rm ~trainer/.ssh/id_ed25519*",
    }
    crowd.sh("n2", "set -e; " + "; ".join(as_user(name, fault) for name, fault in faults.items()))
    before = crowd.everywhere(STATE)
    answer = crowd.provision(*STAGES, inventory=inventory_of(crowd, *USERS), status=1)

    expected = {
        "/home/marker/.bashrc": "block-damaged",
        "/home/fifo/.bashrc": "file-unfit",
        "/home/zero/.ssh/authorized_keys": "file-unfit",
        "/home/huge/.bashrc": "file-unfit",
        "/home/keyless/.ssh/id_ed25519": "file-unfit",
        f"{HOMES}/linker": "home-not-own",
        f"{HOMES}/sshlink/.ssh": "home-not-own",
        f"{HOMES}/carol": "home-not-own",
    }
    on_n2 = [error for error in answer.errors if "n2" in error["nodes"]]
    found = {path: {error["id"] for error in on_n2 if f"{path} " in error["cause"]} for path in expected}
    assert found == {path: {id} for path, id in expected.items()}
    assert not any(name in error["cause"] for error in answer.errors for name in ("trainer", "token", "/root"))

    assert crowd.everywhere(STATE) == before
    assert crowd.sh("n1", f"stat -c %U {HOMES}/carol; ls -A {HOMES}/carol") == "trainer"
    assert crowd.sh("n2", "ssh -o BatchMode=yes n3 uname -n", "trainer") == "n3"
    assert ("n2", "update our lines in /home/token/.bashrc") in answer.changes
