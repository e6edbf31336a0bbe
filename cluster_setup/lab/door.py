"""The one way out of the sealed network: a proxy that reaches package hosts and nothing else.

node -> 198.18.0.1:3128 -> socat -> Unix socket -> socat -> tinyproxy on the host's loopback -> package host

A Unix socket belongs to no network namespace, so it crosses the seal without a route or a firewall rule.
"""

import socket
from collections.abc import Sequence

from cluster_setup.lab import network
from cluster_setup.lab.daemons import Daemon
from cluster_setup.lab.host import wait_until
from cluster_setup.lab.plan import CONTROLLER_ADDRESS, Site

TOOLS = {"tinyproxy": "tinyproxy-bin", "socat": "socat"}  # Debian's `tinyproxy` would add a system service.
PORT = 3128
URL = f"http://{CONTROLLER_ADDRESS}:{PORT}"

_CONFIG = """\
User 65534
Group 65534
Listen 127.0.0.1
Port {port}
Timeout 600
MaxClients 500
LogLevel Notice
Filter "{allowed}"
FilterDefaultDeny Yes
"""


def start(site: Site, hosts: Sequence[str]) -> None:
    config, allowed, passage = (site.directory / name for name in ("door.conf", "door.allowed", "door.sock"))
    port = _free_port()
    allowed.write_text(allow_list(hosts))
    config.write_text(_CONFIG.format(port=port, allowed=allowed))

    outside = (f"UNIX-LISTEN:{passage},fork,backlog=128", f"TCP:127.0.0.1:{port}")
    inside = (f"TCP-LISTEN:{PORT},bind={CONTROLLER_ADDRESS},fork,backlog=128", f"UNIX-CONNECT:{passage}")
    proxy = Daemon(site, "proxy")
    proxy.start("tinyproxy", "-d", "-c", config)
    Daemon(site, "door-outside").start("socat", *outside)
    Daemon(site, "door-inside").start(*network.inside(site), "socat", *inside)
    if not wait_until(lambda: _is_listening(port), 10):
        raise proxy.failure("did not start")


def require_running(site: Site) -> None:
    for name in ("proxy", "door-outside", "door-inside"):
        Daemon(site, name).require_running()


def allow_list(hosts: Sequence[str]) -> str:
    """Tinyproxy's filter: a basic regular expression per line, each of which matches just one host."""
    return "".join(f"^{host.replace('.', '[.]')}$\n" for host in hosts)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
