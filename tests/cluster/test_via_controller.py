"""A site where only the controller is online. The lab's proxy is the controller's own, unknown to the nodes."""

import pytest

from cluster_setup.lab import proxy
from cluster_setup.lab.installer import conda_installer
from tests.support.rig import VM_PACKAGES, rig

pytestmark = pytest.mark.slow

ONLINE = {"http_proxy": proxy.URL, "https_proxy": proxy.URL, "no_proxy": "", "NO_PROXY": ""}
STAGES = ("--only", "packages,hosts,ssh,conda")


def settings():
    envs = {"small": {"packages": ["python=3.11"], "pip": ["six"]}}
    return {
        "proxy": "controller",
        "packages": ["tree", "jq"],
        "conda_installer": str(conda_installer()),
        "conda_envs": envs,
        "users": {},
    }


def test_nodes_download_through_the_controller():
    with rig("via", settings, nodes=2, preinstall=VM_PACKAGES) as cluster:
        offline = dict.fromkeys(ONLINE, "")
        assert cluster.provision(*STAGES, env=offline, status=1).blamed == [("no-package-source", ["n1", "n2"])]
        forbid, reload = "/etc/ssh/sshd_config.d/site.conf", "systemctl reload ssh; sleep 1"
        with cluster.broken("n2", f"echo AllowTcpForwarding no >{forbid}; {reload}", f"rm {forbid}; {reload}"):
            (error,) = cluster.provision(*STAGES, env=ONLINE, status=1).errors
        assert error["nodes"] == ["n2"] and "refuses to forward" in error["cause"]

        cluster.converge(None, *STAGES, env=ONLINE)
        use = "tree --version >/dev/null && /opt/miniconda3/envs/small/bin/python -c 'import six; print(six.PY3)'"
        assert cluster.everywhere(use) == ["True"] * 2
        traces = "ss -Htln src 127.0.0.1; grep -rlE 'cluster-setup:[0-9a-f]{32}' /etc /var/log /opt; true"
        assert cluster.everywhere(traces) == ["", ""]
