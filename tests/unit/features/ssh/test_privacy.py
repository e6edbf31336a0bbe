"""Of what a login prints, only the system's own messages reach a report."""

import pytest

from cluster_setup.core.remote import Outcome
from cluster_setup.features.ssh.privacy import MARK, after_mark, system_messages


@pytest.mark.parametrize(
    ("status", "output", "shown"),
    [
        (255, "ada@n2: Permission denied (publickey).\r", "ada@n2: Permission denied (publickey)."),
        (255, "+ export TOKEN=secret\nConnection to n2 closed.\r\n", "Connection to n2 closed."),
        (255, "/home/ada/.ssh/config: line 3: Bad option: secret\r\n", "/home/ada/.ssh/config: line 3 is rejected"),
        (255, "/etc/ssh/ssh_config: line 3: Bad option: x\r\n", "/etc/ssh/ssh_config: line 3: Bad option: x"),
        (2, "/home/ada/.bashrc: line 2: `export TOKEN=secret ('\n", ""),
        (0, "secret\r\n", ""),
        (1, "secret\nThis account is currently not available.\n", "This account is currently not available."),
    ],
)
def test_system_messages(status, output, shown):
    assert system_messages(status, output) == shown


def test_only_what_follows_the_mark_is_kept():
    assert after_mark(Outcome(1, f"secret\n{MARK}a=1\n", f"secret\n{MARK}oops\n")) == Outcome(1, "a=1\n", "oops\n")


def test_a_login_that_ends_early_is_not_quoted():
    assert after_mark(Outcome(0, "secret\n", "secret\n")).complaint == "the command was not run"
