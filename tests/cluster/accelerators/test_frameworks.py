"""An environment with steps, for real and on the CPU: fairscale is built from source once, and trains across nodes."""

import shlex
import subprocess
import sys

import pytest

from tests.support.rig import TORCH
from tests.support.stand_ins import wheel

pytestmark = pytest.mark.slow

_PATCH = """\
--- /dev/null
+++ b/fairscale/patched.py
@@ -0,0 +1 @@
+YES = True
"""
# It notes where it is built, and with what variables.
_SETUP = """import os, setuptools
open("/srv/share/builds", "a").write(" ".join([os.uname()[1], os.environ["SOURCED"], os.environ["ODD"]]) + "\\n")
setuptools.setup(name="from-git", version="1", py_modules=["from_git"])"""
_TRAIN = """
import os, torch, torch.distributed as dist
from fairscale.nn.data_parallel import ShardedDataParallel
from fairscale.optim.oss import OSS
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
x = torch.randn(256, 8)
layers = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer = OSS(layers.parameters(), torch.optim.SGD, lr=0.05)
model, losses = ShardedDataParallel(layers, optimizer), []
for _ in range(40):
    model.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(dist.get_world_size(), losses[-1] < losses[0] / 2, sum(p.sum().item() for p in layers.parameters()), flush=True)
dist.barrier()
os._exit(0)  # The process group is still in use, and one of its threads could abort the rank while Python shuts down.
"""
ODD = 'it\'s $HOME `id` \\ & "so"'


@pytest.fixture(scope="module")
def env(cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("steps [1]")
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "fairscale", "fairscale==0.4.13"]
    subprocess.run(download, cwd=directory, check=True)
    subprocess.run(["tar", "xf", "fairscale-0.4.13.tar.gz"], cwd=directory, check=True)
    (directory / "mark.patch").write_text(_PATCH)
    wheels = [
        wheel(directory, "vendored", "2.0", requires=["no-such-package-anywhere"], platform=platform)
        for platform in ("linux_x86_64", "linux_aarch64")
    ]
    origin = cluster.lab.directory / "share/origin"
    origin.mkdir(exist_ok=True)
    (origin / "setup.py").write_text(_SETUP)
    history = """git init -q; echo 'BRANCH = "port"' >from_git.py; git add .; git checkout -qB port
        git -c user.name=test -c user.email=test@example.com commit -qm port; git checkout -q --orphan empty
        chown -R 2000 ."""
    subprocess.run(history, shell=True, cwd=origin, check=True)
    cluster.sh(
        "n1",
        """cd /srv/share; echo 'set -u; echo noise; export SOURCED=$1' >mode.sh; mkdir -p mine; cd mine
        echo 'import setuptools; setuptools.setup(name="mine", py_modules=["mine"])' >setup.py; echo N = 1 >mine.py""",
        "trainer",
    )
    return TORCH["train"] | {
        "steps": [
            {"wheels": list(map(str, wheels)), "flags": "--no-deps", "system_packages": "libaio-dev"},
            {"source": "/srv/share/mode.sh -C", "variables": {"ODD": ODD}, "pip": ["setuptools", "wheel"]},
            {
                "folder": str(directory / "fairscale-0.4.13"),
                "patches": str(directory / "mark.patch"),
                "flags": ["--no-deps", "--no-build-isolation"],
            },
            {"git": "/srv/share/origin", "ref": "port", "flags": "--no-build-isolation"},
            {"editable": "/srv/share/mine", "flags": "--no-build-isolation"},
        ],
        "imports": ["fairscale.patched", "vendored", "from_git", "mine"],
        "source": "/srv/share/mode.sh -E",
        "variables": {"ODD": ODD},
        "paths": {"LD_PRELOAD": "lib/libgomp.so.1"},
    }


def test_it_is_built_on_one_node_and_reaches_all(cluster, env):
    changes = cluster.converge(cluster.variant(conda_envs={"steps": env})).changes
    assert ("n2", "copy the conda environment steps from n1") in changes
    assert set(cluster.sh("n1", "cat /srv/share/builds").splitlines()) == {f"n1 -C {ODD}"}
    cluster.everywhere("dpkg --status libaio-dev")


def test_fairscale_trains_across_the_nodes(cluster):
    cluster.sh("n1", f"printf %s {shlex.quote(_TRAIN)} >/srv/share/shard.py", "trainer")
    job = "srun -N 2 /etc/cluster-setup/rank --env steps python /srv/share/shard.py"
    one, other = cluster.sh("n1", job, "trainer").splitlines()
    assert one == other and one.startswith("2 True ")


def test_its_variables_come_and_go_with_it(cluster):
    show = 'printf "%s\\n" "$SOURCED|$ODD|$LD_PRELOAD"'
    said = cluster.sh("n2", f"export ODD=own; conda activate steps; {show}; conda deactivate; {show}", "trainer")
    assert said.splitlines() == [f"-E|{ODD}|/opt/miniconda3/envs/steps/lib/libgomp.so.1", "|own|"]


def test_an_edit_on_the_share_is_seen_at_once(cluster, env):
    cluster.sh("n1", "echo N = 22 >/srv/share/mine/mine.py", "trainer")
    assert cluster.sh("n2", "conda activate steps; python -c 'import mine; print(mine.N)'", "trainer") == "22"
    assert cluster.sh("n1", "find /srv/share/mine ! -user trainer") == ""
    assert cluster.verify("--quick", inventory=cluster.variant(conda_envs={"steps": env})).json["findings"] == []


def test_a_failed_import_fails_the_build_and_keeps_the_old_environment(cluster):
    inventory = cluster.variant(conda_envs={"steps": {"packages": ["python=3.11"], "imports": "fairscale"}})
    (error,) = cluster.provision("--no-smoke", inventory=inventory, status=1).errors
    assert "No module named 'fairscale'" in error["evidence"]
    cluster.everywhere("/opt/miniconda3/envs/steps/bin/python -c 'import from_git'")
