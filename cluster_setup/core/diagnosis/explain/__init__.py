"""Helpers that find why a check has failed: the path or the line of configuration that is at fault."""
