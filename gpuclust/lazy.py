"""Defers a module's imports until their names are used, since some libraries load slowly."""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_expected = ContextVar[tuple[str, ...]]("gpuclust_expected", default=())


def deferred_imports(file: str) -> dict[str, str]:
    """Return the module of each name that a file imports under `if TYPE_CHECKING:`."""
    block = next(n for n in ast.parse(Path(file).read_bytes()).body if isinstance(n, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def imported(module: str, name: str) -> object:
    """Return what `from module import name` gives."""
    return getattr(__import__(module, fromlist=[name]), name)


@contextmanager
def expecting(*modules: str) -> Iterator[None]:
    """Name modules that will be needed after this block, for `importing_meanwhile` within it."""
    token = _expected.set(modules)
    try:
        yield
    finally:
        _expected.reset(token)


@contextmanager
def importing_meanwhile() -> Iterator[None]:
    """Import the expected modules on another thread. A failure shows where the module is used.

    The block must import nothing itself: two threads that do can see half-made modules.
    """
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "gpuclust") as pool:
        for module in _expected.get():
            pool.submit(import_module, module)
        yield


def postpone_import(submodule: str, importer: str) -> None:
    """Make `import submodule` in the module `importer` load nothing, once that is imported.

    The submodule's package must load it on first use, as SciPy does. Only a command may call this,
    since it changes the whole process.
    """

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            with _placeholder_for(submodule):
                super().exec_module(module)

    class Finder:
        def find_spec(self, name: str, path: Sequence[str] | None, *_: Any) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path) if name == importer else None
            if spec and isinstance(spec.loader, SourceFileLoader):
                spec.loader = Loader(name, spec.loader.path)
            return spec

    sys.meta_path.insert(0, Finder())


@contextmanager
def _placeholder_for(name: str) -> Iterator[None]:
    """Let a module seem loaded within the block. Reading any of its names loads it after all."""
    placeholder = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is placeholder:
            del sys.modules[name]

    def attribute(wanted: str) -> object:
        withdraw()
        return getattr(import_module(name), wanted)

    vars(placeholder)["__getattr__"] = attribute
    sys.modules.setdefault(name, placeholder)
    try:
        yield
    finally:
        withdraw()
