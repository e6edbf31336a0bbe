"""Expected failures. The command line prints these without a traceback."""


class ClusterSetupError(Exception):
    """Something went wrong that the user can act on."""

    exit_status = 1


class UsageError(ClusterSetupError):
    """A bad argument or inventory, found before any node was contacted."""

    exit_status = 2
