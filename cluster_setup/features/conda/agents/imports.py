"""Imports the modules named as arguments, and prints where each came from. Runs in the user's Python.

One whose name ends in "?" need not exist.
"""

import importlib
import importlib.util
import sys
import traceback


def show_without_source(kind: type, error: BaseException, trace: object) -> None:
    """Print a traceback's places but not its lines, which may be from a user's private files."""
    for frame in traceback.extract_tb(error.__traceback__):
        print(f'  File "{frame.filename}", line {frame.lineno}', file=sys.stderr)
    place = f' in "{error.filename}"' if isinstance(error, SyntaxError) else ""
    print(f"{kind.__name__}{place}: {error}", file=sys.stderr)


sys.excepthook = show_without_source
for argument in sys.argv[1:]:
    name = argument.rstrip("?")
    spec = importlib.util.find_spec(name)
    if name == argument or (spec is not None and spec.origin):
        print(f"origin:{name}={getattr(spec, 'origin', None) or ''}", flush=True)
        print(f"version:{name}={getattr(importlib.import_module(name), '__version__', '')}", flush=True)
print("imported=yes")
