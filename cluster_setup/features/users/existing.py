"""Warn of a `home` or `shell` that an existing account does not take. Its home may be in use, or shared."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from cluster_setup.core.results import Finding
from cluster_setup.core.shell import sh, words
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.features.users.settings import User, UserSettings
from cluster_setup.features.users.survey import in_directory


def settings_not_applied(survey: Survey) -> Iterator[Finding]:
    """Yield a warning for each `home` and `shell` in the inventory that a node's account does not have."""
    for node, facts in survey.present:
        for name, user in survey.settings[UserSettings].users.items():
            for setting, has, wanted, how in _differences(facts, name, user) if name in facts.accounts else ():
                how = "change it in the user directory" if in_directory(facts, name) else how
                yield Finding(
                    id="account-setting-ignored",
                    severity="warning",
                    nodes=(node.name,),
                    cause=f"{name}'s {setting} stays {has}, since `{setting}: {wanted}` applies only to a new account",
                    fix=f"Take `{setting}` out of the inventory. Or {how}, and provision again.",
                )


def _differences(facts: Facts, name: str, user: User) -> Iterator[tuple[str, str, str, str]]:
    """Yield the setting, the account's value, the inventory's, and how to get from the one to the other."""
    home, shell = facts.accounts[name].home, facts.accounts[name].shell or "/bin/sh"
    if user.home and PurePosixPath(home) != PurePosixPath(user.home):
        end = words("systemctl", "stop", f"user-{facts.accounts[name].uid}.slice")
        change = words("usermod", "--home", user.home, name)
        parent = PurePosixPath(user.home).parent
        copy = sh("(umask 022; mkdir -p {parent}) && cp -aT {old} {new}", parent=parent, old=home, new=user.home)
        how = f"wait for {name}'s jobs; then on each node run `{end}`, `{copy}` (once, on a share) and `{change}`"
        yield "home", home, user.home, how
    # /bin is a link to /usr/bin on most systems.
    if "shell" in user.model_fields_set and shell.removeprefix("/usr") != user.shell.removeprefix("/usr"):
        yield "shell", shell, user.shell, f"run `{words('usermod', '--shell', user.shell, name)}` on each node"
