"""How often `verify` names the node and the cause of faults that it was not written for. $ROUND picks one round."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.bench import INSTALLED, SCRIPTS, SITE, USER, Bench, lab
from benchmarks.diagnosis.fault import Fault
from benchmarks.measure import Figure, cost, require
from cluster_setup.lab import Lab
from cluster_setup.lab.installer import conda_installer

_FAULTS_IN_A_ROUND = 10
_TOOLS = ("acl", "attr", "iptables", "nftables", "python3")
_MPI = "#include <mpi.h>\nint main() { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_WORLD); return MPI_Finalize(); }\n"
_TORCH = """import os, torch, torch.distributed as d
d.init_process_group('gloo'); d.all_reduce(torch.ones(1 << 20)); d.barrier()
os._exit(0)  # At a usual exit, a thread of gloo's now and then aborts the rank.
"""
_JOBS = {
    "srun": "srun -N 3 ./hello",
    "sbatch": "sbatch --wait -o /dev/null -N 3 --wrap 'srun ./hello'",
    "mpirun": "mpirun -H n1,n2,n3 ./hello",
    "torch": "cluster-setup run --launcher mpirun --env train --per-node 1 -- python /srv/share/hello.py",
}


def _on(node: str, script: str, user: str = "root") -> bool:
    """Run a script by the lab's own way in, which no fault of sshd's can close."""
    unheard = subprocess.DEVNULL  # A process that the script leaves running would keep a pipe open.
    return not subprocess.run(Lab.open(SITE.name).shell(node, script, user), stdout=unheard, stderr=unheard).returncode


def _job_works(kind: str) -> bool:
    works = _on("n1", f"cd /srv/share && timeout -k 5 {60 if kind == 'torch' else 20} {_JOBS[kind]} </dev/null", USER)
    _on("n1", f"timeout 10 scancel --user={USER}")
    return works


def _first_error(bench: Bench) -> dict[str, Any]:
    argv = [*bench.controller, "env", f"XDG_STATE_HOME={SITE.directory}", SCRIPTS / "cluster-setup", "verify"]
    report = json.loads(subprocess.run([*argv, bench.inventory, "--json"], capture_output=True).stdout)
    return next((each for each in report["findings"] if each["severity"] == "error"), {})


def _score(bench: Bench, fault: Fault) -> tuple[bool, bool] | None:
    """Return whether the node and the cause were named, or None if the fault does not stop its job in the lab."""
    is_real = _on(fault.node, fault.script) and not _job_works(fault.stops)
    error = _first_error(bench) if is_real else {}
    said = "\n".join(error.get(part, "") for part in ("cause", "evidence", "fix"))
    is_named = bool(re.search(fault.cause, said, re.IGNORECASE)) and "The cause is not known" not in said
    score = (error.get("nodes") == [fault.node], is_named) if is_real else None
    print(f"## {fault.name}: {score or 'no job fails'}\n{error.get('nodes')} {said}\n", file=sys.stderr)
    _on(fault.node, fault.undo)
    _on("n1", "scontrol update NodeName=n[1-3] State=DOWN Reason=benchmark")  # That ends jobs which are stuck.
    for node in bench.addresses:
        _on(node, f"systemctl reset-failed; systemctl restart slurmd; scontrol update NodeName={node} State=RESUME")
    require(any(_job_works(fault.stops) for _ in range(3)), f"{fault.name} has been undone")
    return score


def figures() -> Iterator[Figure]:
    with lab(3, (*INSTALLED, *_TOOLS)) as bare:
        train = {"packages": ["python=3.11", "pytorch-cpu", "numpy"]}
        bench = bare.with_settings(conda_installer=str(conda_installer()), conda_envs={"train": train})
        bench.provision()
        make = f'cd /srv/share; echo "{_MPI}" | mpicc -x c -o hello -; echo "{_TORCH}" >hello.py'
        cost(bench.on("n1", make, USER))
        require(all(map(_job_works, _JOBS)) and not _first_error(bench), "the cluster is well at first")
        for path in sorted(Path(__file__).parent.glob(f"round{os.environ.get('ROUND', '*')}.py")):
            scores: list[tuple[bool, bool]] = []
            for fault in import_module(f"{__name__}.{path.stem}").FAULTS:
                scores += filter(None, [_score(bench, fault)]) if len(scores) < _FAULTS_IN_A_ROUND else ()
            for what, named in zip(("node", "cause"), zip(*scores, strict=True), strict=True):
                yield Figure(f"{path.stem}: the {what} is named", f"{sum(named)} of {len(named)}")
