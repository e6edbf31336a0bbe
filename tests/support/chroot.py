"""A node for package managers alone: the lab's image under an overlay, with no network and no services."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
from gevent.lock import BoundedSemaphore
from pyinfra.api.util import get_file_io

from cluster_setup.core.bundle.archive import Archive, packing
from cluster_setup.core.bundle.context import BundleContext
from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.bundle.web import Downloader
from cluster_setup.core.remote import Remote
from cluster_setup.core.resources.downloads import Network
from cluster_setup.core.resources.packages import Packages
from cluster_setup.core.shell import Shell
from cluster_setup.features.packages import bundle as packages
from cluster_setup.lab import host, image
from cluster_setup.lab.plan import Plan
from tests.support.surveys import survey


class Chroot(Remote):
    def __init__(self, root, manager):
        self.root, self.manager, self.uploaded = root, manager, 0
        self.fleet, self.stray_text, self._channels = SimpleNamespace(timeout_scale=1), "", BoundedSemaphore()

    @property
    def shell(self):
        return ["unshare", "--net", "--pid", "--fork", "--mount-proc", f"--root={self.root}", "sh"]

    def _send(self, batch):
        done = subprocess.run(self.shell, input=batch.text(), capture_output=True, text=True, env={"PATH": os.defpath})
        return done.stdout, done.stderr

    def sh(self, text):
        """Run a test's own shell text."""
        return self.check(Shell(text))

    def upload(self, source, target):
        with get_file_io(str(source) if isinstance(source, Path) else source) as file:
            self.uploaded += (self.root / target.lstrip("/")).write_bytes(file.read())

    def machine(self, *names):
        """Survey the chroot as a node that wants these packages."""
        (answer,) = self.batch([packages.question(self.manager.program)])
        assert answer.ok, answer.complaint
        known = {"system": "any", "release": "9.4", "architecture": os.uname().machine, "glibc": (), "kernel": ""}
        return Machine(**known, manager=self.manager.program, package_state=answer.stdout, packages=names)

    def packages(self, bundle, *names, **more):
        return Packages(names, self.manager, Network(None, (), "", "", bundle), 5, **more)

    def pending(self, resource):
        return resource.compare(self.check(resource.probe().text))

    def obstacles(self, resource):
        """Return what preflight would report about the resource."""
        seen, bundle = self.check(resource.probe().text), resource.network.bundle
        lacking = [need.what for need in resource.bundled(seen) if need.member not in bundle] if bundle else []
        outcomes = self.batch([need.script for need in resource.requirements(seen)])
        return [*lacking, *(outcome.complaint for outcome in outcomes if not outcome.ok)]

    def converge(self, resource):
        """Apply a resource that is pending, and assert that it no longer is."""
        assert self.pending(resource)
        obstacles = self.obstacles(resource) if isinstance(resource, Packages) else []
        assert not obstacles, obstacles[0]
        resource.apply(self, self.check(resource.probe().text))
        assert self.pending(resource) is None


def bare_image(preinstall=()):
    if os.geteuid() != 0:
        pytest.skip("a chroot needs root")
    host.require_tools(image.TOOLS)
    return image.root_image(Plan(preinstall=tuple(preinstall)))


@contextmanager
def chroot(lower, directory, manager):
    root, upper, work = (directory / name for name in ("root", "upper", "work"))
    for each in (root, upper, work):
        each.mkdir(parents=True)
    options = f"lowerdir={lower},upperdir={upper},workdir={work},volatile"
    subprocess.run(["mount", "-t", "overlay", "-o", options, "overlay", root], check=True)
    try:
        node = Chroot(root, manager)
        node.sh("printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d")
        yield node
    finally:
        subprocess.run(["umount", "--lazy", root], check=True)
        shutil.rmtree(upper)


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(directory):
    """Serve the directory over HTTP on the loopback address, and yield its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=directory)) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def collect(directory, *machines, **settings):
    """Make a bundle of the machines' system packages. Return it and the warnings."""
    named = {f"n{number}": machine for number, machine in enumerate(machines, 1)}
    warnings, path = [], directory / "site.bundle"
    with packing(path, "a test", {}) as packer:
        cluster = survey(tuple(named), **settings).cluster
        packages.collect(BundleContext(cluster, named, Downloader(directory / "cache"), packer, print, warnings.append))
    return Archive(path), warnings
