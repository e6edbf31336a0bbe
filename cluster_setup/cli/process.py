"""Setting up the process for work on a cluster. It all has to happen before pyinfra is imported."""

import atexit
import gc
import logging
import os
import signal
import sys


def prepare() -> None:
    import resource

    _spare_needless_searches()
    from gevent import get_hub, monkey

    monkey.patch_all()
    get_hub().NOT_ERROR += (KeyboardInterrupt,)  # Ctrl-C still ends the run, but without a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    _import_paramiko_without_invoke()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (10_240 if most == resource.RLIM_INFINITY else most, most))
    os.environ["PYINFRA_PROGRESS"] = "off"
    for library in ("paramiko", "pyinfra"):  # What they would log, the findings say better.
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


def _spare_needless_searches() -> None:
    """Together they would be a third of the start-up."""
    from importlib import metadata

    gc.set_threshold(1_000_000)  # For garbage among new modules,
    atexit.register(gc.freeze)  # and again at the end.
    metadata.entry_points = metadata.entry_points().select  # For plugins: gevent and pyinfra look some thirty times.


def _import_paramiko_without_invoke() -> None:
    """It is slow to load. paramiko wants it only for `Match exec`, for which pyinfra brings its own."""
    sys.modules["invoke"] = None  # type: ignore[assignment]
    try:
        import paramiko  # noqa: F401
    finally:
        del sys.modules["invoke"]
