"""The shell text of a survey. It only reads, and needs nothing that a bare node lacks."""

from shlex import quote

from cluster_setup.accelerators import detect
from cluster_setup.engine import Script
from cluster_setup.inventory import Cluster, Node
from cluster_setup.resources.block import PRINT_BLOCK, PRINT_REST
from cluster_setup.resources.env_state import Place
from cluster_setup.resources.file import HEADER
from cluster_setup.resources.image import IMAGES, LIST_IMAGES
from cluster_setup.resources.ssh_key import public_key_script
from cluster_setup.survey import directory, fabric, mpi
from cluster_setup.survey.paths import (
    HOSTFILE,
    HOSTS,
    KNOWN_HOSTS,
    MUNGE_KEY,
    RANK_TABLE,
    SLURM_CONF,
    SSH_CONFIG,
    USERS,
)

# EPEL's Slurm comes with a slurm.conf, which nobody has configured.
_AS_PACKAGED = f"""{{ [ -d /etc/yum.repos.d ] && rpm --query --quiet --file {SLURM_CONF} &&
    ! rpm --verify --nodeps --file {SLURM_CONF} | grep -q '^..5.* {SLURM_CONF}$'; }}"""

_SYSTEM = {
    "began": "date +%s%N",
    "architecture": "uname -m",
    "libc": "getconf GNU_LIBC_VERSION",
    "hostname": "uname -n",
    "fqdn": r"""sed 's/#.*//' /etc/hosts | grep -oiE "\s$(uname -n)\.[a-z0-9.-]+" | head -n 1""",
    "cached": "ls /var/cache/cluster-setup",
    "systemd": "test -d /run/systemd/system && echo yes",
    "container": "systemd-detect-virt --container | grep -vx none",
    "connection": 'echo "$SSH_CONNECTION"',
    "sudo-user": 'echo "$SUDO_USER"',
    "addresses": "hostname -I",
    "networks": "ip -o -4 address show | awk '{ print $2 \"=\" $4 }'",
    "cores": "lscpu --parse=socket,core | grep -v '^#' | sort -u | wc -l",
    "kernel": "read -r it </proc/sys/kernel/osrelease; echo $it",
    "boot": "read -r it </proc/sys/kernel/random/boot_id; echo $it",
    "managers": "for each in apt-get dnf yum; do command -v $each >/dev/null && echo $each; done",
    "selinux": "test -e /sys/fs/selinux/enforce && echo yes",
    "hard-limits": "prlimit --pid 1 --memlock --nofile --output HARD --noheadings",
    "unlimited": "prlimit --memlock=unlimited true && cat /proc/sys/fs/nr_open",
    "firewalld": "command -v firewall-cmd >/dev/null && systemctl is-active --quiet firewalld && echo yes",
    "ssh-version": "ssh -V 2>&1",
    "ufw": "grep -qx ENABLED=yes /etc/ufw/ufw.conf && command -v ufw",
    "cloud-init": "test -d /etc/cloud/cloud.cfg.d && echo yes",
    "sshd-drop-ins": r"grep -iE '^\s*Include\s+(/etc/ssh/)?sshd_config\.d/\*\.conf' /etc/ssh/sshd_config",
    "other-time-daemon": "systemctl is-active systemd-timesyncd ntp ntpsec openntpd | grep -qx active"
    " && timedatectl show --property=NTPSynchronized --value | grep -x yes",
    "time-servers": r"sed -snE 's/^NTP=//p; s/^(server|pool)\s+(\S+).*/\2/p' /etc/systemd/timesyncd.conf"
    " /etc/systemd/timesyncd.conf.d/*.conf /etc/ntp.conf /etc/ntpsec/ntp.conf",
    "fstab": f"{PRINT_REST} /etc/fstab | awk '$1 !~ /^#/ {{ print $2 }}'",
    "munge-key": f"sha256sum <{MUNGE_KEY} | cut -d ' ' -f 1",
    "slurm-conf": f"if [ -s {SLURM_CONF} ] && ! {_AS_PACKAGED}; then echo found $(head -n 1 {SLURM_CONF}); else"
    " ! ls /etc/systemd/system/slurm*.d/cluster-setup.conf >/dev/null && systemctl is-active slurmd slurmctld"
    " | grep -x active; fi",
    "slurm-daemons": "command -v slurmctld; command -v slurmd",
    "slurm-version": "slurmd -V || slurmctld -V",
    "slurm-hardware": "slurmd -C | grep ^NodeName=",
    "slurm-cgroups": "test -w /sys/fs/cgroup/freezer || { test -w /sys/fs/cgroup/cgroup.procs"
    " && ls /usr/lib*/*/slurm*/cgroup_v2.so /usr/lib*/slurm/cgroup_v2.so /usr/local/lib/slurm/cgroup_v2.so"
    " | grep -q .; } && echo yes",
    "runtimes": "for each in apptainer singularity docker podman; do path=$(command -v $each) &&"
    f" {{ head -c 200 $path | grep -qF '{HEADER}' && echo $each=ours || echo $each=$path; }}; done",
    "images": f"[ ! -d {IMAGES} ] || {LIST_IMAGES}",
    # In a container, Swarm's tunnel shows only in what it takes off the MTU, without and with encryption.
    "overlays": "echo docker_gwbridge;"
    " test -e /.dockerenv && grep -lxE '1450|1424' /sys/class/net/*/mtu | cut -d / -f 5",
    "fabric": fabric.QUESTION,
    "provisioned": f"test -e {HOSTFILE} && echo yes",
    "ended": "date +%s%N",
}


def questions(cluster: Cluster, node: Node) -> dict[str, Script]:
    settings = cluster.settings
    accounts = " ".join(map(quote, (*cluster.logins, "slurm", "munge")))
    lines = [_labelled(name, text) for name, text in _SYSTEM.items()]
    asked = {
        "system": Script("\n".join(lines), timeout=60),
        "conda": Script(f"test -x {quote(settings.conda_prefix)}/bin/conda"),
        "os-release": Script("cat /etc/os-release"),
        "accounts": Script(f"getent passwd {accounts} $(grep -sv '^#' {USERS})"),
        "directory": directory.QUESTION,
        "sshd": Script(
            'said=$(sshd -T) && echo "$said" | sed -n "s/^hostkey //p" | sed "s/$/.pub/" | { xargs cat || true; }'
        ),
        **{f"key {user}": Script(public_key_script(user), timeout=8, user=user) for user in cluster.logins},
        **{f"env {name}": Place(settings.conda_prefix, name).probe() for name in cluster.environments},
    }
    if node.settings.accelerator != "cpu":
        asked["accelerator"] = detect.question(node.settings)
    if about_mpi := mpi.question(settings):
        asked["mpi"] = about_mpi
    if node == cluster.head:
        # What the head knows of the other nodes, for those that cannot be asked.
        asked |= {f"file {path}": Script(f"{PRINT_BLOCK} {path}") for path in (HOSTS, KNOWN_HOSTS, SSH_CONFIG)}
        asked |= {f"file {path}": Script(f"cat {path}") for path in (SLURM_CONF, HOSTFILE, RANK_TABLE)}
        for user in cluster.logins:
            asked[f"file ~{user}"] = Script(f"{PRINT_BLOCK} ~{quote(user)}/.ssh/authorized_keys", timeout=8, user=user)
    return asked


def _labelled(name: str, text: str) -> str:
    return f"printf '\\0%s=' {name}; {{ {text}; }} 2>/dev/null"
