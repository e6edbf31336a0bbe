"""DeepSpeed's own launcher, which reaches the nodes by pdsh."""

from cluster_setup.client.launchers.job import UNSAFE, Job, Launcher, multiline_command
from cluster_setup.core.shell import Shell, lines, sh

MANGLED = f"{UNSAFE}|^$"  # It hands its arguments to a remote shell with hardly any quoting.
# It gives every node the head's NCCL_*, UCX_* and HCCL_*. These describe one node's cards, so each keeps its own.
_PER_NODE = (
    *("NCCL_SOCKET_IFNAME", "NCCL_IB_HCA", "NCCL_IB_GID_INDEX"),
    *("UCX_NET_DEVICES", "UCX_IB_GID_INDEX", "UCX_UD_VERBS_ETH_DGID_CHECK"),
    *("HCCL_SOCKET_IFNAME", "HCCL_IF_IP"),
)
# Has ssh-by-srun end all nodes' steps when one fails. pdsh would wait for them, and Debian 12's rejects its -k.
_ALL_OR_NONE = "CLUSTER_SETUP_ALL_OR_NONE=yes"
_NEEDS_PDSH = "deepspeed needs pdsh on the head. Add it to `packages` in the inventory, and provision."


def script(job: Job) -> Shell:
    slots = [f"{host.name} slots={max(host.slots) + 1}" for host in job.hosts]
    chosen = "@".join(f"{host.name}:{','.join(map(str, host.slots))}" for host in job.hosts)
    return lines(
        sh("command -v pdsh >/dev/null || { echo {message} >&2; exit 1; }", message=_NEEDS_PDSH),
        sh("""hostfile=$(mktemp); trap 'rm "$hostfile"' EXIT"""),
        sh('{write} >"$hostfile"', write=["printf", r"%s\n", *slots]),
        multiline_command(
            job.from_env("env"),
            [*(f"--unset={name}" for name in _PER_NODE), _ALL_OR_NONE, "deepspeed"],
            [sh('--hostfile="$hostfile"'), f"--include={chosen}", "--force_multi", "--launcher_args=-N"],
            [f"--master_addr={job.hosts[0].address}", f"--master_port={job.port}", *job.arguments],
            ["--no_python", "--no_local_rank", *job.rank(MANGLED)],
        ),
    )


LAUNCHER = Launcher("deepspeed", script, module="deepspeed", in_env=True, framework="torch", only_by_ssh=True)
