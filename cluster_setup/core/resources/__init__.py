"""Things that should be true of a node. Each knows how to probe, compare and apply."""
