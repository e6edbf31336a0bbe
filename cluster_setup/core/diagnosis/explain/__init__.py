"""Once a property has failed: finding the path, line, unit or rule that is the reason."""
