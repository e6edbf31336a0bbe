"""What the inventory names by URL, and an image from a private registry, reach nodes that can fetch neither."""

import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import bcrypt
import pytest

from cluster_setup.lab.host import run, wait_until
from cluster_setup.lab.installer import conda_installer
from tests.support import images
from tests.support.images import PASSWORD
from tests.support.rig import VM_PACKAGES, rig

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(shutil.which, ["skopeo", "docker-registry"])), reason="needs skopeo and docker-registry"
    ),
]

_REGISTRY = """\
version: 0.1
storage: {{filesystem: {{rootdirectory: {0}/store}}}}
auth: {{htpasswd: {{realm: lab, path: {0}/users}}}}
http: {{addr: "127.0.0.1:{1}"}}
"""


@contextmanager
def serving(command):
    """`command` is given a free port on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command(port), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            assert wait_until(listens, 20)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


def test_a_job_runs_in_a_bundled_image(tmp_path, monkeypatch):
    def registry(port):
        (tmp_path / "users").write_bytes(b"lab:" + bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)))
        (tmp_path / "registry.yml").write_text(_REGISTRY.format(tmp_path, port))
        return ["docker-registry", "serve", tmp_path / "registry.yml"]

    def web(port):
        return [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", conda_installer().parent, str(port)]

    with rig("offline-images", nodes=2, preinstall=VM_PACKAGES) as cluster:
        cluster.stop_proxy()
        bundle, survey = tmp_path / "site.zip", tmp_path / "survey.json"
        with serving(registry) as address, serving(web) as site, monkeypatch.context() as connected:
            image = images.PRIVATE | {"source": f"docker://{address}/site/small:1"}
            saved = f"docker-archive:{images.archive(cluster, tmp_path / 'pushed.tar', 'pushed')}"
            run("skopeo", "copy", "--dest-tls-verify=false", "--dest-creds", f"lab:{PASSWORD}", saved, image["source"])
            inventory = cluster.variant(
                conda_installer=f"http://{site}/{conda_installer().name}",
                container_runtime="apptainer",
                container_images={"pulled": image},
                bundle=str(bundle),
            )
            cluster.command("survey", inventory, "-o", survey)
            connected.setenv("PULL", PASSWORD)
            cluster.outside("bundle", inventory, "--survey", survey, "-o", bundle)
        cluster.converge(inventory)
        images.assert_ranks_run_inside(cluster, "--container pulled", "pushed", inventory=inventory)
