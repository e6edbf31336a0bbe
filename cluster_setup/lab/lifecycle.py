"""Building a lab, recording it and taking it apart."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.lab import cache, cgroups, cloud, containers, daemons, host, image, network, proxy, sources, ssh, vms
from cluster_setup.lab.layer import Layer
from cluster_setup.lab.plan import LABS, Plan, Site

_PLAN_FILE = "plan.json"


def names() -> list[str]:
    """Return the name of every lab on this machine, running or not."""
    return sorted(path.name for path in LABS.glob("*"))


def create(site: Site, plan: Plan, meanwhile: Callable[[], object] = lambda: None) -> None:
    """Start a lab. If that fails or is interrupted, remove what there is of it.

    `meanwhile` is other slow work, which is done beside it, since building an image keeps only one core busy.
    """
    host.require_root()
    sources.require_rattler()
    if plan.vm:
        vms.require_support()
    try:
        site.directory.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        raise ClusterSetupError(
            f"The lab {site.name!r} exists already. Remove it with `{site.command('down')}`, or choose another --name."
        ) from None
    try:
        with ThreadPoolExecutor() as pool:
            other = pool.submit(meanwhile)
            _start(site, plan)
            other.result()
    except BaseException:
        remove(site)
        raise


def _start(site: Site, plan: Plan) -> None:
    kind = cloud if plan.boots_cloud_image else vms if plan.vm else containers
    host.require_tools(image.TOOLS | network.TOOLS | proxy.TOOLS | ssh.TOOLS | kind.TOOLS)
    source = cloud.disk_image(plan) if plan.boots_cloud_image else image.root_image(plan)
    host.say(f"Starting {plan}.")
    network.create(site)
    public_key = ssh.make_key(site)
    for node, address in plan.addresses.items():
        layer = Layer(site.node_directory(node))
        layer.create(node, public_key)
        ssh.trust(site, address, layer.host_keys())
        kind.start(site, plan, node, source)
    await_boot(site, plan, dict.fromkeys(plan.addresses))
    if plan.boots_cloud_image:
        lists = [cloud.package_sources(site, address) for address in plan.addresses.values()]
    else:
        lists = [(source / "etc/apt/sources.list").read_text()]
    proxy.start(site, sources.package_hosts(*lists))
    (site.directory / _PLAN_FILE).write_text(json.dumps(asdict(plan)))  # Last, so that only a whole lab can be opened.


def await_boot(site: Site, plan: Plan, previous_boots: Mapping[str, str | None]) -> None:
    """Wait until each of these nodes answers SSH on a boot other than the given one."""
    seconds = (vms if plan.vm else containers).BOOT_SECONDS

    def wait(node: str, previous: str | None) -> None:
        daemon = daemons.Daemon(site, node)

        def has_booted() -> bool:
            daemon.require_running()
            return ssh.boot_id(site, plan.addresses[node]) not in (None, previous)

        if not host.wait_until(has_booted, seconds, interval=1 if plan.vm else 0.2):
            raise daemon.failure(f"did not answer SSH in {seconds} s")

    for node, previous in previous_boots.items():
        wait(node, previous)


def recorded_plan(site: Site) -> Plan:
    """Return the plan that the lab was started with."""
    host.require_root()
    if not site.directory.exists():
        others = f", or choose another with --name: {', '.join(names())}" if names() else ""
        raise ClusterSetupError(f"There is no lab {site.name!r}. Start it with `{site.command('up')}`{others}.")
    try:
        fields = json.loads((site.directory / _PLAN_FILE).read_text())
        return Plan(**{**fields, "preinstall": tuple(fields["preinstall"])})
    except (OSError, ValueError):
        raise ClusterSetupError(
            f"The lab {site.name!r} has not finished starting. If it was interrupted, run `{site.command('down')}`."
        ) from None


def remove(site: Site) -> None:
    """Remove whatever there is of a lab. The directory goes last, so that an interrupted removal can be repeated."""
    host.require_root()
    daemons.stop_all(site)
    cgroups.remove(site)
    network.remove(site)
    try:
        host.remove_tree(site.directory)
    except ClusterSetupError as error:
        raise ClusterSetupError(
            f"{error}\nThe lab {site.name!r} has stopped. Remove that cause, and run `{site.command('down')}` again."
        ) from None
    with suppress(OSError):  # Not empty: there are other labs.
        LABS.rmdir()
        LABS.parent.rmdir()


def purge() -> None:
    """Empty the cache, unless a lab still runs on its images."""
    if others := names():
        raise ClusterSetupError(f"The cache was kept, since other labs run on its images: {', '.join(others)}.")
    try:
        cache.purge()
    except OSError as error:
        raise ClusterSetupError(f"The cache could not be emptied: {error.filename}: {error.strerror}.") from None
