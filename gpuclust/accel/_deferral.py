"""Postpones a package whose import compiles for half a minute, until a script needs its code.

Its modules are created but not run. The class that we replace is first an outline, read from the
source: the installed release's parameters, and methods that load the package and then call it.
"""

import ast
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import field, make_dataclass
from functools import cache
from importlib import import_module, metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from gpuclust.accel import _dispatch
from gpuclust.accel._table import Replacement

_OPERATORS = ("__add__", "__mul__", "__sub__")
_DISTRIBUTIONS = {"umap": "umap-learn"}

_waiting: dict[str, list[tuple[ModuleType, Callable[[], None]]]] = {}
"""For each package, its modules that have not run yet, and what runs each."""
_lock = threading.RLock()


def postpone(module: ModuleType, run: Callable[[], None]) -> bool:
    """Keep `run` for when the module is asked for a name, unless its package is running already."""
    package = module.__name__.partition(".")[0]
    if module.__name__ != package and package not in _waiting:
        return False

    def attribute(name: str) -> Any:
        if name == "__version__" and module.__name__ in _DISTRIBUTIONS:
            return metadata.version(_DISTRIBUTIONS[package])
        # Tools such as pickle and inspect ask every module for names that it never had.
        if name == "__all__" or (not name.startswith("__") and _may_define(module, name)):
            wake(package, f"the script asked for {module.__name__}.{name}")
            return getattr(module, name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = attribute
    _waiting.setdefault(package, []).append((module, run))
    return True


def wake(package: str, reason: str) -> None:
    """Run the package's postponed modules, inner ones first, as its own import would."""
    with _lock:
        waiting = _waiting.pop(package, [])
        if waiting:
            _dispatch.say(f"importing {package}: {reason}")
        for module, _ in waiting:
            del vars(module)["__getattr__"]
        for _, run in reversed(waiting):
            run()


@cache
def outline(replacement: Replacement) -> type | None:
    """Return the original class as its source describes it, or None if that cannot be read."""
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin

    try:
        (found,) = (
            n for n in _source(replacement).body if getattr(n, "name", "") == replacement.name
        )
        assert isinstance(found, ast.ClassDef)
        methods = {node.name: node for node in found.body if isinstance(node, ast.FunctionDef)}
        arguments = methods["__init__"].args
        defaults = [ast.literal_eval(each) for each in arguments.defaults]
        named = zip(arguments.args[1:], defaults, strict=True)
        fields = [(each.arg, Any, field(default=value)) for each, value in named]
        stores = make_dataclass(replacement.name, fields, eq=False, repr=False).__init__  # type: ignore[misc]
    except (OSError, SyntaxError, ValueError, KeyError, AttributeError):
        return None

    def forward(name: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            wake(replacement.modules[0], f"{replacement.path}.{name} needs it")
            real = getattr(import_module(replacement.modules[-1]), replacement.name)
            made.__bases__ = (real,)  # which brings the private methods
            return getattr(real, name)(self, *args, **kwargs)

        method.__name__, method.__doc__ = name, ast.get_docstring(methods[name])
        return method

    members = {name: forward(name) for name in methods if name[0] != "_" or name in _OPERATORS}
    others = {"__init__": stores, "__doc__": ast.get_docstring(found)}
    made = type(
        replacement.name, (BaseEstimator, ClassNamePrefixFeaturesOutMixin), members | others
    )
    return made


def _source(replacement: Replacement) -> ast.Module:
    """Parse the module that defines the class, without importing its package."""
    package, inner = replacement.modules[0], replacement.modules[-1]
    folder: Any = getattr(sys.modules.get(package), "__spec__", None) or find_spec(package)
    spec: Any = PathFinder.find_spec(inner, folder.submodule_search_locations)
    return ast.parse(Path(spec.origin).read_bytes())


def _may_define(module: ModuleType, name: str) -> bool:
    """Tell whether the module's source mentions the name, or its folder has such a module."""
    path = Path(module.__file__ or "")
    mentioned = re.search(rf"\b{re.escape(name)}\b", path.read_text("utf-8"))
    return bool(mentioned) or (path.parent / f"{name}.py").exists()
