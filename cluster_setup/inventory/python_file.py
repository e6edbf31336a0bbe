"""Run an inventory or a group_data file, and collect what it defines."""

import ast
import sys
import traceback
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PythonFile:
    variables: dict[str, Any]
    imported: set[str]
    used: set[str]
    """The names that the file itself reads."""


def read_python(path: Path) -> PythonFile:
    """Raise ValueError, with the line, if the file does not run to its end."""
    content, filename = path.read_bytes(), str(path.absolute())
    if b"\0" in content:
        raise ValueError("not plain text; save the file as UTF-8")
    variables: dict[str, Any] = {"__file__": filename, "__name__": "__inventory__"}
    search_path = sys.path.copy()
    sys.path += [str(Path(filename).parent), str(Path.cwd())]
    try:
        tree = ast.parse(content, filename)
        # Standard output is kept for --json.
        with redirect_stdout(sys.stderr):
            exec(compile(tree, filename, "exec"), variables)
    except (Exception, SystemExit) as error:
        raise ValueError(describe(error, filename, content)) from None
    finally:
        sys.path[:] = search_path
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    return PythonFile(
        variables,
        imported={alias.asname or alias.name.split(".")[0] for node in imports for alias in node.names},
        used={node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)},
    )


def describe(error: BaseException, filename: str, content: bytes) -> str:
    if isinstance(error, SyntaxError) and error.filename == filename:
        return f"line {error.lineno or 1}: {error.msg}"
    kind = type(error).__name__
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == filename]
    if not lines:
        return f"{kind}: {error}"
    source = b"".join(content.splitlines()[lines[-1] - 1 : lines[-1]])
    # A password without its quotes is a NameError that spells it out. A KeyError names only the missing variable.
    if b"password" in source.lower() and not isinstance(error, KeyError | OSError):
        return f"line {lines[-1]}: {kind} (no details, as the line may hold a password; is it in quotes?)"
    return f"line {lines[-1]}: {kind}: {error}"
