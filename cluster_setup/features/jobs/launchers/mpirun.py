"""Open MPI's launcher, which reaches the nodes by SSH."""

from cluster_setup.core.shell import Shell
from cluster_setup.features.jobs.launchers.job import Job, Launcher, exec_command

# A colon begins another program, and some options are taken from anywhere on the line.
MANGLED = r"""^(:|--?(\w*mca|am|app|tune)|)$|["'\\\n]"""


def rendezvous(job: Job) -> list[str]:
    """Return the rank wrapper's options that say where rank 0 listens."""
    return ["--master", job.hosts[0].address, "--port", str(job.port)]


def command(job: Job) -> list[str]:
    as_root = ["--allow-run-as-root"] if job.user == "root" else []
    return [job.mpirun, *as_root, "-np", str(job.ranks), "--map-by", "slot", "--bind-to", "none"]


def script(job: Job) -> Shell:
    return exec_command(
        [*command(job), *(["--hostfile", job.hostfile] if job.hostfile else []), "--host", job.host_list],
        job.arguments,
        job.rank(MANGLED, *rendezvous(job)),
    )


LAUNCHER = Launcher("mpirun", script)
