"""Eight nodes, from bare to a running job. The baselines that need bare nodes get a second lab."""

from collections.abc import Iterator, Mapping

from benchmarks import ansible
from benchmarks.bench import USER, Bench, changes, lab
from benchmarks.measure import Cost, Figure, Times, all_at_once, at_most, cost, in_turn, require

_NODES = 8
_DRIFTING = "/etc/security/limits.d/90-cluster-setup.conf"


def figures() -> Iterator[Figure]:
    with lab(_NODES) as bench:
        fresh = bench.provision()
        unchanged, drifted = in_turn(9, bench.unchanged, lambda: _mend_drift(bench))
        yield at_most(1.5, "One file drifted on one node", drifted, "no change", unchanged)
        yield _verify(bench, unchanged)
        yield _job(bench)
    installs = ((node, what) for node, what in changes(fresh) if what.startswith("install "))
    packages = {node: what.removeprefix("install ").split(", ") for node, what in installs}
    with lab(_NODES) as bench:
        yield at_most(1.15, f"Fresh, {_NODES} nodes", Times([fresh.seconds]), "`apt-get`", _apt(bench, packages))
        theirs = ansible.unchanged(bench, packages)
    ratio = theirs.median / unchanged.median
    work = f"Nothing to change, {_NODES} nodes"
    yield Figure(work, unchanged, f"Ansible: {theirs}", f"{ratio:.0f}x faster", "30x; aim 50x", ratio >= 30)


def _mend_drift(bench: Bench) -> Cost:
    cost(bench.on("n5", f"echo '# edited' >>{_DRIFTING}"))
    done = bench.provision()
    require(changes(done) == [("n5", f"update {_DRIFTING}")], "just the edited file is mended")
    return done


def _verify(bench: Bench, unchanged: Times) -> Figure:
    (ours,) = in_turn(5, lambda: bench.command("verify", bench.inventory, "--quick"))
    work, ratio = f"`verify --quick`, {_NODES} nodes", f"{ours.median / unchanged.median:.1f}x"
    return Figure(work, ours, f"no change: {unchanged}", ratio, "under 10 s", ours.median < 10)


def _job(bench: Bench) -> Figure:
    ranks = ("--launcher", "mpirun", "--per-node", "1")
    mpirun = "cd; mpirun --hostfile /etc/cluster-setup/hostfile --map-by ppr:1:node sleep 10"
    ours, bare = in_turn(
        5,
        lambda: bench.command("run", "-i", bench.inventory, *ranks, "--", "sleep", "10"),
        lambda: cost(bench.on("n1", mpirun, USER)),
    )
    return at_most(1.1, f"`run` of a 10 s job, {_NODES} nodes", ours, "`ssh` and `mpirun`", bare)


def _apt(bench: Bench, packages: Mapping[str, list[str]]) -> Times:
    require(packages.keys() == bench.addresses.keys(), "provision names each node's packages")
    setup = f"export DEBIAN_FRONTEND=noninteractive http_proxy={bench.settings['proxy']}; apt-get -q update"
    install = "apt-get -q install --yes --no-install-recommends"
    return all_at_once(bench.on(node, f"{setup}; {install} {' '.join(names)}") for node, names in packages.items())
