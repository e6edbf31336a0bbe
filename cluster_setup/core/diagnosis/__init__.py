"""Running checks, and ranking their findings."""
