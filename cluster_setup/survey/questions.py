"""The shell text of a survey. It only reads, and needs nothing that a bare node lacks."""

from shlex import quote

from cluster_setup.accelerators import detect
from cluster_setup.engine import Script
from cluster_setup.engine.batch import in_one_piece
from cluster_setup.inventory import Cluster, Node
from cluster_setup.resources.block import BEGIN, END, PRINT_BLOCK
from cluster_setup.resources.downloads import CACHE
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


def _first_line(path: str) -> str:
    """Never for a number in /proc/sys: dash reads a byte at a time, and such a file ends after the first read."""
    return f"""read -r it <{path}; printf '%s\\n' "$it" """


# They share one shell. Starting a program costs a millisecond on every node in every run, so built-ins are preferred.
_SYSTEM = {
    "began": _first_line("/proc/uptime"),
    "os-release": "cat /etc/os-release",
    "architecture": "uname -m",
    "libc": "getconf GNU_LIBC_VERSION",
    "hostname": 'read -r hostname </proc/sys/kernel/hostname; echo "$hostname"',
    "fqdn": r"""sed 's/#.*//' /etc/hosts | grep -m 1 -oiE "\s$hostname\.[a-z0-9.-]+" """,
    "cached": f"[ ! -d {CACHE} ] || ls {CACHE}",
    "systemd": "test -d /run/systemd/system && echo yes",
    "container": "{ test -s /run/systemd/container || systemd-detect-virt --container --quiet; } && container=yes;"
    " echo $container",
    "connection": 'echo "$SSH_CONNECTION"',
    "sudo-user": 'echo "$SUDO_USER"',
    "addresses": "hostname -I",
    "networks": "ip -o -4 address show | awk '{ print $2 \"=\" $4 }'",
    "cores": "lscpu --parse=socket,core",
    "kernel": _first_line("/proc/sys/kernel/osrelease"),
    "boot": _first_line("/proc/sys/kernel/random/boot_id"),
    "managers": "for each in apt-get dnf yum; do command -v $each >/dev/null && echo $each; done",
    "selinux": "test -e /sys/fs/selinux/enforce && echo yes",
    "hard-limits": "if prlimit --memlock=unlimited true; then echo unlimited; cat /proc/sys/fs/nr_open;"
    " else prlimit --pid 1 --memlock --nofile --output HARD --noheadings; fi",
    "firewalld": "command -v firewall-cmd >/dev/null && systemctl is-active --quiet firewalld && echo yes",
    "ufw": "command -v ufw >/dev/null && grep -x ENABLED=yes /etc/ufw/ufw.conf",
    "cloud-init": "test -d /etc/cloud/cloud.cfg.d && echo yes",
    "sshd-drop-ins": r"grep -iE '^\s*Include\s+(/etc/ssh/)?sshd_config\.d/\*\.conf' /etc/ssh/sshd_config",
    "other-time-daemon": "[ ! $container ] && systemctl is-active systemd-timesyncd ntp ntpsec openntpd"
    " | grep -qx active && timedatectl show --property=NTPSynchronized --value | grep -x yes",
    "time-servers": r"sed -snE 's/^NTP=//p; s/^(server|pool)\s+(\S+).*/\2/p' /etc/systemd/timesyncd.conf"
    " /etc/systemd/timesyncd.conf.d/*.conf /etc/ntp.conf /etc/ntpsec/ntp.conf",
    "fstab": f"awk '/^{BEGIN}/, /^{END}/ {{ next }} $1 !~ /^#/ {{ print $2 }}' /etc/fstab",
    "munge-key": f"sha256sum <{MUNGE_KEY}",
    "slurm-conf": f"if [ -s {SLURM_CONF} ] && ! {_AS_PACKAGED}; then echo found; {_first_line(SLURM_CONF)};"
    " else"
    " ! ls /etc/systemd/system/slurm*.d/cluster-setup.conf >/dev/null && systemctl is-active slurmd slurmctld"
    " | grep -x active; fi",
    "slurm-daemons": "command -v slurmctld; command -v slurmd",
    "slurm-version": "slurmd -V || slurmctld -V",
    "slurm-hardware": "slurmd -C",
    "slurm-cgroups": "test -w /sys/fs/cgroup/freezer || { test -w /sys/fs/cgroup/cgroup.procs"
    " && ls /usr/lib*/*/slurm*/cgroup_v2.so /usr/lib*/slurm/cgroup_v2.so /usr/local/lib/slurm/cgroup_v2.so"
    " | grep -q .; } && echo yes",
    "runtimes": "for each in apptainer singularity docker podman; do command -v $each >/dev/null &&"
    f" {{ path=$(command -v $each); head -c 200 $path | grep -qF '{HEADER}' && path=ours; echo $each=$path; }}; done",
    "images": f"[ ! -d {IMAGES} ] || {LIST_IMAGES}",
    # In a container, Swarm's tunnel shows only in what it takes off the MTU, without and with encryption.
    "overlays": "echo docker_gwbridge;"
    " test -e /.dockerenv && grep -lxE '1450|1424' /sys/class/net/*/mtu | cut -d / -f 5",
    "fabric": fabric.QUESTION,
    "provisioned": f"test -e {HOSTFILE} && echo yes",
    "ended": _first_line("/proc/uptime"),
}


def questions(cluster: Cluster, node: Node) -> dict[str, Script]:
    settings = cluster.settings
    accounts = " ".join(map(quote, (*cluster.logins, "slurm", "munge")))
    lines = [_labelled(name, text) for name, text in _SYSTEM.items()]
    asked = {
        "system": Script(in_one_piece("\n".join(["container=", *lines])), timeout=60),
        "conda": Script(f"test -x {quote(settings.conda_prefix)}/bin/conda"),
        "accounts": Script(f"getent passwd {accounts} $(grep -sv '^#' {USERS})"),
        "directory": directory.QUESTION,
        "sshd": Script(r"""said=$(sshd -T) && { cat $(echo "$said" | sed -nE 's/^hostkey (.*)/\1.pub/p') || true; }"""),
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
    return f"printf '\\036%s=' {name}; {{ {text}; }} 2>/dev/null"
