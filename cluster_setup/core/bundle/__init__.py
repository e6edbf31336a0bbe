"""Collecting, on a connected machine, all that provisioning would download."""
