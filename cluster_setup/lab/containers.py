"""Nodes as systemd-nspawn containers."""

from pathlib import Path

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import sh_file
from cluster_setup.lab import cgroups, network
from cluster_setup.lab.daemons import Daemon
from cluster_setup.lab.host import run, script
from cluster_setup.lab.layer import Layer
from cluster_setup.lab.plan import Plan, Site

TOOLS = {"systemd-nspawn": "systemd-container", "nsenter": "util-linux", "setpriv": "util-linux"}
BOOT_SECONDS = 90

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def start(site: Site, plan: Plan, node: str, image: Path) -> None:
    layer = Layer(site.node_directory(node))
    share = site.directory / "share"
    run("mkdir", "--parents", "--mode=1777", share)  # The job users do not exist yet.
    namespace = network.add_container(site, node, plan.addresses[node])
    nspawn = (
        *("env", "SYSTEMD_SUPPRESS_SYNC=1"),  # Nothing in a lab has to survive a crash.
        *(["SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1"] if plan.debian.needs_cgroup_v2 else []),
        *("systemd-nspawn", "--boot", f"--directory={layer.root}", f"--machine={node}", f"--bind={share}:/srv/share"),
        *("--register=no", "--keep-unit", "--settings=no", "--resolv-conf=off", "--link-journal=no"),
        "--network-namespace-path=/proc/self/ns/net",
        *("--capability=CAP_NET_ADMIN", "--drop-capability=CAP_SYS_TIME,CAP_SYS_MODULE"),
    )
    supervise = script(sh_file(__name__, "supervise.sh", cgroups=cgroups.paths(site, node)), *nspawn)
    # nspawn itself starts in the node's network, or else the node's /sys/class/net would be the host's.
    Daemon(site, node).start("nsenter", f"--net={namespace}", *layer.mounted(image, *supervise))


def enter(site: Site, node: str) -> list[str]:
    """Return the prefix that runs a command as the node's root, whatever the state of its sshd and its network."""
    pid = cgroups.init_pid(site, node)
    if pid is None:
        raise ClusterSetupError(f"The lab's node {node} is not running. {Daemon(site, node).log} may say why.")
    return [
        *("setpriv", "--bounding-set=-sys_time,-sys_module"),  # The clock and the kernel are the host's.
        *("nsenter", f"--target={pid}", "--all", "env", "--ignore-environment", f"PATH={_PATH}"),
    ]
