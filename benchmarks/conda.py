"""Conda on eight nodes: a large installer, a PyTorch environment, and a no-change run over a slow link."""

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.bench import INSTALLED, SITE, Bench, lab
from benchmarks.delay import far_controller
from benchmarks.measure import Cost, Figure, Times, all_at_once, at_most, cost, in_turn, require
from cluster_setup.core.distros.apt import CERTIFICATES
from cluster_setup.lab.installer import conda_installer

_TORCH = ["python=3.11", "pytorch-cpu", "numpy"]
_INSTALLER_BYTES = 2 * 10**9
_ROUND_TRIP = 0.05


def figures() -> Iterator[Figure]:
    with lab(8, INSTALLED) as bare:
        usual = bare.provision()
        with_conda = bare.with_settings(conda_installer=str(_big_installer()))
        yield _installer(with_conda, usual)
        with_torch = bare.with_settings(
            conda_installer=str(conda_installer()), conda_envs={"train": {"packages": _TORCH}}
        )
        yield from _environment(with_torch)
        yield _over_slow_link(with_torch)


def _is_once(times: float) -> bool:
    return 0.9 <= times <= 1.1


def _big_installer() -> Path:
    """Return the lab's installer, padded to 2 GB. It ignores the padding, which is random so as not to compress."""
    path = Path(shutil.copy(conda_installer(), SITE.directory))
    with path.open("ab") as file:
        while file.tell() < _INSTALLER_BYTES:
            file.write(os.urandom(1 << 20))
    return path


def _installer(bench: Bench, usual: Cost) -> Figure:
    before = bench.bytes_sent()
    done = bench.provision()
    crossings = (bench.bytes_sent() - before) / _INSTALLER_BYTES
    all_at_once(
        bench.on(node, "test -x /opt/miniconda3/bin/conda; rm /var/cache/cluster-setup/*.sh")
        for node in bench.addresses
    )
    return Figure(
        "A 2 GB installer to 8 nodes",
        f"{done.seconds:.0f} s, {done.megabytes:.0f} MB of memory",
        f"a run without it: {usual.megabytes:.0f} MB",
        f"sent {crossings:.2f} times",
        "once, in constant memory",
        _is_once(crossings) and done.megabytes < usual.megabytes + 50,
    )


def _environment(bench: Bench) -> Iterator[Figure]:
    """Compare our installation with `conda create`. Each has four nodes of its own, so starts with empty caches."""
    ours, others = (half.addresses for half in bench.halves())
    certificates = SITE.directory / "share/ca.pem"
    shutil.copy(str(bench.settings["ca_bundle"] or CERTIFICATES), certificates)
    network = f"https_proxy={bench.settings['proxy']} CONDA_SSL_VERIFY=/srv/share/{certificates.name}"
    wanted = f"--name plain --override-channels --channel conda-forge {' '.join(_TORCH)}"
    create = f"{network} /opt/miniconda3/bin/conda create --yes --quiet {wanted}"
    os.sync()
    start = bench.bytes_sent()
    seconds = bench.provision("--limit", ",".join(ours)).seconds
    middle = bench.bytes_sent()
    os.sync()
    theirs = all_at_once(bench.on(node, create) for node in others)
    fetched, their_fetched = middle - start, bench.bytes_sent() - middle
    all_at_once(bench.on(node, "/opt/miniconda3/envs/train/bin/python -c 'import torch'") for node in ours)
    downloads = len(others) * fetched / their_fetched
    yield Figure(
        "A PyTorch environment on 4 nodes",
        f"{seconds:.0f} s, {fetched / 1e6:.0f} MB fetched",
        f"`conda create` on each: {theirs}, {their_fetched / 1e6:.0f} MB",
        f"{seconds / theirs.median:.2f}x",
        "under 1x, with one download",
        seconds < theirs.median and _is_once(downloads),
    )
    grown: dict[str, list[str]] = {}
    for installer, lists in {"conda": {"packages": [*_TORCH, "tqdm"]}, "pip": {"pip": ["einops"]}}.items():
        grown |= lists
        added = bench.with_settings(conda_envs={"train": grown}).provision("--limit", ",".join(ours))
        work = f"One {installer} package added to it"
        yield at_most(0.25, work, Times([added.seconds]), "the first build", Times([seconds]))


def _over_slow_link(with_torch: Bench) -> Figure:
    plain = with_torch.with_settings(conda_envs={})
    far = replace(with_torch, controller=far_controller(SITE, _ROUND_TRIP))
    handshake = f"import socket, time; began = time.time(); socket.create_connection(({far.addresses['n1']!r}, 22))"
    seconds = float(cost([*far.controller, sys.executable, "-c", f"{handshake}; print(time.time() - began)"]).output)
    require(seconds >= _ROUND_TRIP, "the link is delayed")
    with_torch.provision()
    os.sync()
    near, ours = in_turn(9, partial(_settled, plain), partial(_settled, far))
    more = ours.median - near.median
    work = "Nothing to change, with PyTorch and a 50 ms round trip"
    return Figure(work, ours, f"without either: {near}", f"{more:+.2f} s", "at most +1.5 s", more <= 1.5)


def _settled(bench: Bench) -> Cost:
    """Measure a run that changes nothing. The other side's inventory has changed what users are told of the cluster."""
    bench.provision()
    return bench.unchanged()
