"""Imports the modules named as arguments, and prints where each came from. Runs in the user's Python.

One whose name ends in "?" need not exist.
"""

import importlib
import importlib.util
import sys

for argument in sys.argv[1:]:
    name = argument.rstrip("?")
    spec = importlib.util.find_spec(name)
    if name == argument or (spec is not None and spec.origin):
        print(f"origin:{name}={getattr(spec, 'origin', None) or ''}", flush=True)
        print(f"version:{name}={getattr(importlib.import_module(name), '__version__', '')}", flush=True)
print("imported=yes")
