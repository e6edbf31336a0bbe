"""Where a user's home is."""

from cluster_setup.core.stage import View
from cluster_setup.features.users.settings import UserSettings


def home_of(view: View, user: str) -> str:
    """Return the home that the account has on the node, or else the one that it will get."""
    if user in view.facts.accounts:
        return view.facts.accounts[user].home
    return view.settings[UserSettings].users[user].home or f"/home/{user}"
