"""Open MPI's launcher, which reaches the nodes by SSH."""

from cluster_setup.launch.job import Job


def mpirun(job: Job, program: str, hostfile: str | None, user: str) -> list[str]:
    return [
        *("timeout", "--kill-after=5", str(job.seconds), program),
        *(["--allow-run-as-root"] if user == "root" else []),
        *(["--hostfile", hostfile] if hostfile else []),
        *("--host", ",".join(f"{host}:{job.per_host}" for host in job.hosts)),
        *("-np", str(len(job.hosts) * job.per_host), "--map-by", "slot", "--bind-to", "none", "--wdir", job.directory),
        *job.command,
    ]
