"""The users' side of monitoring, and the part of it that reads Slurm."""

from cluster_setup.core.shell import Shell, sh, words

DIRECTORY = "/etc/cluster-setup/monitoring"
PROMETHEUS_PORT = 19090
"""Prometheus's port on the head's loopback. It is not the usual one, which a site's own Prometheus may have."""
SCRAPE_SECONDS = 15


def prometheus_api(endpoint: str, *options: Shell, seconds: int = 20) -> Shell:
    """Return a command for the head that prints Prometheus's answer, in JSON."""
    curl = sh("curl --disable --noproxy '*' --max-time {seconds} -fsS", seconds=seconds)
    return words(curl, options, f"http://127.0.0.1:{PROMETHEUS_PORT}/api/v1/{endpoint}")
