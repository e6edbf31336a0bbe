"""Our PyTorch programs end gloo's threads before Python exits."""

import pytest

from tests.support.jobs import EXAMPLES, THEN_LIST_THREADS, assert_no_gloo_thread, run
from tests.support.rig import ROOT


@pytest.mark.parametrize(
    ("folder", "program"),
    [(ROOT / "cluster_setup/features/smoke/programs", "train_torch.py"), (EXAMPLES, "torch_ddp.py")],
)
@pytest.mark.slow
def test_no_thread_of_gloo_is_left(cluster, folder, program):
    options = f"--hosts n1,n2 --per-node 1 --env train --send {folder}"
    assert_no_gloo_thread(run(cluster, options, "python", "-c", THEN_LIST_THREADS, program, "cpu", "gloo").stdout)
