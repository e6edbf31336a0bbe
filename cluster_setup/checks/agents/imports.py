"""Imports the modules named as arguments, if they exist, and prints where each came from. Runs in the user's Python."""

import importlib
import importlib.util
import sys

for name in sys.argv[1:]:
    spec = importlib.util.find_spec(name)
    if spec is not None and spec.origin:
        print(f"origin:{name}={spec.origin}", flush=True)
        print(f"version:{name}={getattr(importlib.import_module(name), '__version__', '')}", flush=True)
print("imported=yes")
