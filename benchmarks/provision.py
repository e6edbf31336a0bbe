"""Eight provisioned nodes. Eight more are for Ansible, and idle in between."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version

from benchmarks import ansible
from benchmarks.bench import SITE, USER, Bench, changes, lab
from benchmarks.fresh import apt_get, installed
from benchmarks.measure import Cost, Figure, Times, at_most, cost, in_turn, require
from cluster_setup.lab.layer import Layer

_NODES = 8
_DRIFTING = "/etc/security/limits.d/90-cluster-setup.conf"


def figures() -> Iterator[Figure]:
    with lab(2 * _NODES) as both:
        ours, theirs = both.halves()
        packages = dict(zip(theirs.addresses, installed(ours.provision(), ours), strict=True))
        apt_get(theirs, packages)
        yield from _against_ansible(ours, ansible.set_up(theirs, packages, Layer(SITE.node_directory("n2")).files))
        unchanged, drifted = in_turn(7, ours.unchanged, lambda: _repair_drift(ours))
        yield at_most(1.5, "One file drifted on one node", drifted, "no change", unchanged)
        yield _verify(ours)
        yield from (_job(ours, nodes) for nodes in (2, _NODES))


def _against_ansible(bench: Bench, playbook: Callable[..., Cost]) -> Iterator[Figure]:
    baselines = {"the same end state": playbook, "the least that trains": partial(playbook, "--skip-tags=whole")}
    for name, baseline in baselines.items():
        theirs, *repeats = in_turn(2, baseline, *[bench.unchanged] * 5)
        ours = Times([seconds for times in repeats for seconds in times.samples])
        ratio, against = theirs.median / ours.median, f"Ansible {version('ansible-core')}, {name}: {theirs}"
        yield Figure(f"Nothing to change, {_NODES} nodes", ours, against, f"{ratio:.0f}x faster", "40x", ratio >= 40)


def _repair_drift(bench: Bench) -> Cost:
    cost(bench.on("n5", f"echo '# edited' >>{_DRIFTING}"))
    done = bench.provision()
    require(changes(done) == [("n5", f"update {_DRIFTING}")], "just the edited file is repaired")
    return done


def _verify(bench: Bench) -> Figure:
    ours, unchanged = in_turn(5, lambda: bench.command("verify", bench.inventory, "--quick"), bench.unchanged)
    work, ratio = f"`verify --quick`, {_NODES} nodes", f"{ours.median / unchanged.median:.1f}x"
    return Figure(work, ours, f"no change: {unchanged}", ratio, "under 10 s", ours.median < 10)


def _job(cluster: Bench, nodes: int) -> Figure:
    """Compare `run` with a bare mpirun. `run` surveys every node of its inventory, so that has just the job's."""
    bench = replace(cluster, addresses=dict(list(cluster.addresses.items())[:nodes]))
    ranks, mpirun = ("--launcher", "mpirun", "--per-node", "1"), f"cd; mpirun --host {','.join(bench.addresses)}"
    ours, bare = in_turn(
        3,
        lambda: bench.command("run", "-i", bench.inventory, *ranks, "--", "sleep", "10"),
        lambda: cost(bench.on("n1", f"{mpirun} sleep 10", USER)),
    )
    return at_most(1.1, f"`run` of a 10 s job, {nodes} nodes", ours, "`ssh` and `mpirun`", bare)
