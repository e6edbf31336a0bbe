"""The command `provision`."""
