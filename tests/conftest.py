import os
import signal

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support import tiers  # noqa: E402
from tests.support.local_job import watch  # noqa: E402, F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--ci", action="store_true", help="add CI's share of the slow tests, and fail at any skip")


def pytest_configure(config):
    # A shell has its background jobs ignore Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.getoption("ci"):
        config.option.markexpr = ""


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("ci"):
        config.hook.pytest_deselected(items=[item for item in items if not tiers.runs_in_ci(item)])
        items[:] = filter(tiers.runs_in_ci, items)
    items.sort(key=lambda item: item.path.name == "test_shellcheck.py")  # It reads what the others have sent.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, the only skip that is expected is for the vendors' captures, which are not part of the project."""
    report = yield
    if report.skipped and item.config.getoption("ci") and "captures of vendors' tools" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"CI must run this test, but it was skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def scripts_sent(tmp_path_factory):
    """The directory in which the command saves each script that it sends to a node."""
    directory = tmp_path_factory.mktemp("scripts-sent")
    os.environ["SCRIPTS_SENT"] = str(directory)
    return directory
