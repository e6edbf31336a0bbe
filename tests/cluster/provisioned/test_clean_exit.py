"""Our PyTorch programs end gloo's threads before Python exits. One that is left aborts its rank now and then."""

import pytest

from tests.support.jobs import EXAMPLES, run
from tests.support.rig import ROOT

_THEN_LIST_THREADS = """import glob, runpy, sys
sys.argv.pop(0)
kept = runpy.run_path(sys.argv[0], run_name="__main__")
print("threads:", *{open(each).read().strip() for each in glob.glob("/proc/self/task/*/comm")})"""


@pytest.mark.parametrize(
    ("folder", "program"),
    [(ROOT / "cluster_setup/features/smoke/programs", "train_torch.py"), (EXAMPLES, "torch_ddp.py")],
)
@pytest.mark.slow
def test_no_thread_of_gloo_is_left(cluster, folder, program):
    options = f"--hosts n1,n2 --per-node 1 --env train --send {folder}"
    said = run(cluster, options, "python", "-c", _THEN_LIST_THREADS, program, "cpu", "gloo").stdout
    threads = [line for line in said.splitlines() if line.startswith("threads:")]
    assert len(threads) == 2 and "gloo" not in "".join(threads)
