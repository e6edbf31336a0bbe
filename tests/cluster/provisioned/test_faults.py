"""Each fault gives one error, on the node at fault, with a fix that works as printed."""

import pytest

from tests.support.faults import Fault, run_course
from tests.support.tiers import slow_except

SITE = "/opt/miniconda3/envs/train/lib/python3.11/site-packages"
SLURM = "/etc/slurm/slurm.conf"
RESTART_SLURM = "systemctl try-restart 'slurm*'"
NFT = "nft 'table inet site {{ chain {0} {{ type filter hook {0} priority 0; {1}; }}; }}'"
NO_NFT = "nft delete table inet site"
NO_IPTABLES = "iptables -F"
ALL = "n1 n2 n3"

# The kinds that public reports show.
REPORTED = {
    "sshd-override": Fault(
        "echo 'PermitRootLogin no' >/etc/ssh/sshd_config.d/00-aaa.conf; systemctl reload ssh",
        "root cannot log in.*line 1 of /etc/ssh/sshd_config.d/00-aaa.conf",
        tidy="rm /etc/ssh/sshd_config.d/00-aaa.conf",
    ),
    "sshd-lockout": Fault(
        "printf 'Match User nobody\\nPort 22\\n' >/etc/ssh/sshd_config.d/zz.conf",
        "invalid.*zz.conf line 2",
        tidy="rm /etc/ssh/sshd_config.d/zz.conf",
    ),
    "ssh-key-perms": Fault("chmod o+w ~trainer", "/home/trainer has the wrong owner or mode"),
    "host-key-changed": Fault("rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh", "host key"),
    "noisy-shell-rc": Fault("sed -i '3a exit' ~trainer/.bashrc", "exits.*line 4 of /home/trainer/.bashrc"),
    "sudo-unusable": Fault(
        "echo 'Defaults requiretty' >/etc/sudoers.d/tty", "terminal", by_hand="rm /etc/sudoers.d/tty"
    ),
    "disk-full": Fault(
        "mount -t tmpfs -o size=8m tmpfs /var/lib/slurm/slurmd; fallocate -l 8m /var/lib/slurm/slurmd/fill",
        "/var/lib/slurm/slurmd is too small, and full",
        tidy="umount /var/lib/slurm/slurmd",
    ),
    "hostname-loopback": Fault("sed -i '1i 127.0.1.1 n2' /etc/hosts", "n2 resolves to the loopback address"),
    "wrong-nic": Fault(
        "ip link add aaa0 type bridge; sed -i '3a export GLOO_SOCKET_IFNAME=aaa0' ~trainer/.bashrc",
        "GLOO_SOCKET_IFNAME is aaa0.*/home/trainer/.bashrc:4",
        tidy="ip link del aaa0",
    ),
    "closed-spool": Fault("chmod 700 /var/lib/slurm/slurmd", "trainer has no access to /var/lib/slurm/slurmd"),
    "blocked-slurmd": Fault("iptables -I INPUT -p tcp --dport 6818 -j DROP", "6818.*timed out", tidy=NO_IPTABLES),
    "blocked-slurmctld": Fault(
        NFT.format("input", "tcp dport 6817 reject"), "6817 is listening.*refused", on="n1", tidy=NO_NFT
    ),
    "blocked-torchrun": Fault(NFT.format("input", "tcp dport 29500 drop"), "29500", tidy=NO_NFT),
    "blocked-outward": Fault(
        NFT.format("output", "tcp dport 1024-65535 tcp flags == syn drop"), "from the node.*firewall", tidy=NO_NFT
    ),
    "mtu-mismatch": Fault("ip link set eth0 mtu 1300", "MTU of eth0 is 1300"),
    "clock-skew": Fault(
        "printf '[Service]\\nEnvironment=FAKETIME=+10m LD_PRELOAD=%s\\n' /usr/lib/*/faketime/libfaketimeMT.so.1"
        " >/etc/systemd/system/munge.service.d/skew.conf; systemctl daemon-reload; systemctl restart munge",
        "clock is (599|600|601) s ahead.*skew.conf",
    ),
    "uid-gid-mismatch": Fault("systemctl stop user@2000; usermod -u 4242 trainer", "4242"),
    "munge-stale-key": Fault(
        "cd /etc/munge; cp -p munge.key good; head -c 128 /dev/urandom >munge.key;"
        " systemctl restart munge; mv good munge.key",
        "needs a restart.*Invalid credential",
    ),
    "munge-key-differs": Fault(
        "head -c 128 /dev/urandom >/etc/munge/munge.key; systemctl restart munge", "key differs", on="n1"
    ),
    "munge-perms": Fault("chmod 644 /etc/munge/munge.key; systemctl restart munge || true", "insecure.*munge.key"),
    "munge-parent-perms": Fault("chmod 777 /var/log; systemctl restart munge || true", "others can write to /var/log"),
    "slurm-resources-mismatch": Fault(
        f"sed -i '/^NodeName=n2/s/RealMemory=[0-9]*/RealMemory=9999999/' {SLURM}; {RESTART_SLURM}; sleep 1",
        "Low RealMemory.*RealMemory=9999999.*slurmd -C",
        on=ALL,
        blames="n2",
    ),
    "slurm-gres-count": Fault(
        f"sed -i -e '/^NodeName=n2/s/$/ Gres=gpu:2/' -e '$a GresTypes=gpu' {SLURM}; {RESTART_SLURM}; sleep 1",
        "gres/gpu count",
        on=ALL,
        blames="n2",
    ),
    "slurmd-disabled": Fault("systemctl disable --now slurmd", "slurmd is stopped"),
    "slurm-drained": Fault("scontrol update NodeName=n2 State=DRAIN Reason='new fan'", "drained: new fan"),
    "env-inactive-remote": Fault(
        "sed -i 1,3d ~trainer/.bashrc", "cannot activate.*conda: command not found", with_envs=True
    ),
    "pmi-mismatch": Fault(
        "update-alternatives --set mpirun /usr/bin/mpirun.mpich",
        "not a working Open MPI.*HYDRA",
        tidy="update-alternatives --auto mpirun",
    ),
    "version-skew": Fault(
        f"sed -i \"s/^__version__ = .*/__version__ = '1.0'/\" {SITE}/torch/version.py",
        "only on n2: torch 1.0",
        with_envs=True,
    ),
    "small-shm": Fault("mount -o remount,size=16m /dev/shm", "/dev/shm is too small"),
    "remove-ipc": Fault(
        "printf '[Login]\\nRemoveIPC=yes\\n' >/etc/systemd/logind.conf.d/zz.conf; systemctl restart systemd-logind",
        "RemoveIPC.*zz.conf:2",
    ),
    "memlock-low": Fault(
        "echo 'trainer - memlock 64' >/etc/security/limits.d/zz-memlock.conf",
        "memlock.*line 1 of /etc/security/limits.d/zz-memlock.conf",
    ),
    "memlock-low-in-jobs": Fault(
        "printf '[Service]\\nLimitMEMLOCK=65536\\n' >/etc/systemd/system/slurmd.service.d/zz.conf;"
        " systemctl daemon-reload; systemctl restart slurmd",
        "memlock.*in Slurm jobs.*zz.conf",
    ),
}

OTHERS = {
    "slow-node": Fault(
        "tc qdisc add dev eth0 root tbf rate 10mbit burst 32k latency 50ms", "traffic from the node is slow.*tbf"
    ),
    "key-deleted": Fault("rm ~trainer/.ssh/id_ed25519*", "trainer cannot log in from the node"),
    "key-is-a-fifo": Fault(
        "runuser -u trainer -- mkfifo ~trainer/.ssh/id_rsa", "trainer's logins would hang.*id_rsa is a FIFO"
    ),
    "hostname-changed": Fault("hostname other", "other does not resolve.*on record", tidy="hostname n2"),
    "share-covered": Fault("mount -t tmpfs tmpfs /srv/share", "mounted over it"),
    "passwd-unreadable": Fault("chmod 600 /etc/passwd", "/etc/passwd"),
    "null-unwritable": Fault("chmod 600 /dev/null", "/dev/null"),
    "loopback-down": Fault("ip link set lo down", "loopback interface is down"),
    "few-ports": Fault(
        # A container's /proc/sys is read-only, but the part for its network is its own.
        "mount -t proc proc /mnt; mount --bind /mnt/sys/net /proc/sys/net;"
        " echo 40000 40099 >/proc/sys/net/ipv4/ip_local_port_range",
        "only 100 local ports",
        tidy="umount /proc/sys/net /mnt",
    ),
    "wrong-arp-entry": Fault("ip neighbour replace 198.18.0.13 lladdr 02:00:00:00:00:99 dev eth0", "fixed ARP entry"),
    "bad-tmpdir": Fault("echo TMPDIR=/nowhere >>/etc/environment", "/nowhere.*/etc/environment"),
    "partition-closed": Fault("scontrol update PartitionName=main AllowGroups=root", "AllowGroups=root", on="n1"),
    "program-damaged": Fault("chmod -x /usr/sbin/slurmstepd", "slurmstepd.* is missing or altered"),
    "library-damaged": Fault(f"truncate -s 1M {SITE}/../../libtorch_cpu.so", "torch does not load", with_envs=True),
    "collective-fails": Fault(
        "mkdir -p ~trainer/.openmpi; echo 'btl = self' >~trainer/.openmpi/mca-params.conf;"
        " chown -R trainer: ~trainer/.openmpi",
        r"\A(?!.*btl = self).*/home/trainer/.openmpi/mca-params.conf:1\b",
        flags=(),
        tidy="rm -r ~trainer/.openmpi",
    ),
}

FAULTS = REPORTED | OTHERS


# A course takes a quarter of a minute, so the default run has one for each way of finding a cause.
EVERY_RUN = (
    "sshd-override",
    "blocked-slurmd",
    "munge-key-differs",
    "memlock-low",
    "slow-node",
)


@pytest.mark.parametrize("name", slow_except(EVERY_RUN, FAULTS))
def test_fault(cluster, name):
    try:
        run_course(cluster, FAULTS[name])
    finally:
        if name == "hostname-changed":
            cluster.converge()
