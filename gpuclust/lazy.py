"""Defers a module's imports until their names are used, since some libraries load slowly."""

import ast
from pathlib import Path


def deferred_imports(file: str) -> dict[str, str]:
    """Return the module of each name that a file imports under `if TYPE_CHECKING:`."""
    block = next(n for n in ast.parse(Path(file).read_bytes()).body if isinstance(n, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def imported(module: str, name: str) -> object:
    """Return what `from module import name` gives."""
    return getattr(__import__(module, fromlist=[name]), name)
