"""Setting up the process for work on a cluster. It all has to happen before pyinfra is imported.

docs/performance.md says what each shortcut in the start-up saves, and tests/shell/test_start.py that it still works.
"""

import atexit
import gc
import logging
import os
import signal
import sys


def prepare() -> None:
    """Make the process ready for many connections at once: gevent, Ctrl-C, open files and quiet libraries."""
    import resource

    _collect_garbage_rarely()
    _scan_entry_points_once()
    from gevent import get_hub, monkey

    monkey.patch_all()
    get_hub().NOT_ERROR += (KeyboardInterrupt,)  # Ctrl-C still ends the run, but without a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    _import_paramiko_without_invoke()
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (10_240 if hard == resource.RLIM_INFINITY else hard, hard))
    os.environ["PYINFRA_PROGRESS"] = "off"
    for library in ("paramiko", "pyinfra"):  # The findings report their errors better than their logs would.
        logging.getLogger(library).addHandler(logging.NullHandler())
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]


def _interrupt(*_: object) -> None:
    """Raise Ctrl-C in the main greenlet. Python raises it in whichever is running, and a connection's swallows it."""
    from gevent import get_hub, getcurrent

    hub = get_hub()
    if getcurrent() is hub.parent:
        raise KeyboardInterrupt
    hub.loop.run_callback_threadsafe(hub.parent.throw, KeyboardInterrupt)


def _collect_garbage_rarely() -> None:
    """Keep the collector from searching the modules' objects, which all stay alive, as they load and again at exit."""
    gc.set_threshold(200_000)  # More objects than start-up makes. Far more would let a large cluster's garbage pile up.
    atexit.register(gc.freeze)


def _scan_entry_points_once() -> None:
    """Answer all searches for plugins from one scan of the installed packages. gevent and pyinfra make some thirty."""
    from importlib import metadata

    metadata.entry_points = metadata.entry_points().select


def _import_paramiko_without_invoke() -> None:
    """Skip invoke, which is slow to load. paramiko wants it only for `Match exec`, and pyinfra brings a substitute."""
    sys.modules["invoke"] = None  # type: ignore[assignment]
    try:
        import paramiko  # noqa: F401
    finally:
        del sys.modules["invoke"]
