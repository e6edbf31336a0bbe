"""The command `remove`."""
