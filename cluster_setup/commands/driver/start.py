"""From a command's arguments to a run that is ready to start. Nothing here contacts a node."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cluster_setup.commands.driver.run import Run
from cluster_setup.core.errors import ClusterSetupError, UsageError
from cluster_setup.core.inventory import Cluster, InventorySource, load
from cluster_setup.core.inventory.cluster import FILE_CHECKS
from cluster_setup.core.inventory.problems import suggestion
from cluster_setup.core.inventory.ranges import expand_all
from cluster_setup.core.remote.fleet import Fleet, new_state
from cluster_setup.core.report.log import LoggedProgress
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.results import merged
from cluster_setup.features import all_features


def load_inventory(argument: str) -> InventorySource:
    """Read an inventory that may have the settings of every feature."""
    return load(argument, all_features())


@contextmanager
def open_run(
    source: InventorySource,
    progress: Progress,
    limit: Collection[str] = (),
    take_over: Collection[str] = (),
    may_reboot: bool = False,
    logged_as: str | None = None,
) -> Iterator[Run]:
    """Validate the inventory and yield a run. Afterwards, close its connections and merge its findings.

    A command that may change the cluster gives its name as `logged_as`, and the run is then logged to a file.
    """
    inventory, cluster = source.read()
    for check in FILE_CHECKS.gather(cluster):
        check()
    new_state(inventory)
    fleet = Fleet(cluster, inventory)
    run = Run(cluster, fleet, progress, named_nodes(cluster, limit, "--limit"), take_over, may_reboot)
    log = logged_as and LoggedProgress(progress, state_directory() / "runs" / f"{run.backups.id}-{logged_as}.log")
    run.progress = log or progress
    try:
        yield run
    except BaseException as error:
        if log:
            log.write(f"Failed: {error if isinstance(error, ClusterSetupError) else type(error).__name__}")
        raise
    finally:
        fleet.close()
        run.report.findings[:] = merged(run.report.findings)
    if log:
        log.conclude(run.report)


def named_nodes(cluster: Cluster, patterns: Collection[str], option: str) -> list[str]:
    """Return the nodes that the names and ranges of a command-line option stand for, or raise UsageError."""
    known = {name.lower(): name for name in cluster.by_name}
    try:
        names = expand_all(patterns)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
    for name in names:
        if name.lower() not in known:
            raise UsageError(f"{option}: {name} is not one of the hosts{suggestion(name, cluster.by_name)}")
    return [known[name.lower()] for name in names]


def state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "cluster-setup")


def _last_provisioned() -> Path:
    return state_directory() / "last-inventory"


def remember_inventory(source: InventorySource) -> None:
    """Record the inventory as the last one provisioned, unless it is a connector, which works only in its directory."""
    if Path(source.name).is_file():
        with suppress(OSError):
            _last_provisioned().parent.mkdir(parents=True, exist_ok=True)
            _last_provisioned().write_bytes(bytes(Path(source.name).absolute()))


def default_inventory() -> str:
    """Return ./inventory.py if it exists, or else the inventory that was last provisioned."""
    if Path("inventory.py").is_file():
        return "inventory.py"
    try:
        return os.fsdecode(_last_provisioned().read_bytes())
    except OSError:
        raise UsageError(
            "Give the inventory as an argument: there is no ./inventory.py, and none has been provisioned."
        ) from None
