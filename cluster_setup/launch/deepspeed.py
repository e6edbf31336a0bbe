"""DeepSpeed's own launcher, which reaches the nodes by pdsh."""

from cluster_setup.launch.job import UNSAFE, Job, Launcher, lines

MANGLED = f"{UNSAFE}|^$"  # It hands its arguments to a remote shell with hardly any quoting.
_NEEDS_PDSH = "deepspeed needs pdsh on the head. Add it to `packages` in the inventory, and provision."


def script(job: Job) -> str:
    slots = [f"{host.name} slots={max(host.slots) + 1}" for host in job.hosts]
    chosen = "@".join(f"{host.name}:{','.join(map(str, host.slots))}" for host in job.hosts)
    return (
        f"command -v pdsh >/dev/null || {{ echo '{_NEEDS_PDSH}' >&2; exit 1; }}\n"
        """hostfile=$(mktemp) && trap 'rm "$hostfile"' EXIT\n"""
        + lines(["printf", r"%s\n", *slots], '>"$hostfile"')
        + lines(
            job.from_env("deepspeed"),
            f'--hostfile="$hostfile" --include={chosen} --force_multi --launcher_args=-N',
            [f"--master_addr={job.hosts[0].address}", f"--master_port={job.port}", *job.arguments],
            ["--no_python", "--no_local_rank", *job.rank(MANGLED)],
        )
    )


LAUNCHER = Launcher("deepspeed", script, module="deepspeed", in_env=True, framework="torch")
