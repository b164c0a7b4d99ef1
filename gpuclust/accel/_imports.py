"""Swaps the names in the libraries' public modules, those loaded already and those yet to load.

Inside the libraries every name stays the original, so that what we do not replace is unchanged.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from gpuclust.accel import _deferral, _extras
from gpuclust.accel._stand_ins import stand_in_for
from gpuclust.accel._table import REPLACEMENTS

_PACKAGES = {module.partition(".")[0] for each in REPLACEMENTS for module in each.modules}
_DEFERRED = {module: each for each in REPLACEMENTS if each.deferred for module in each.modules}
_ABSENT = object()

_swapped: dict[tuple[ModuleType, str], tuple[Any, Any]] = {}
"""The stand-in and the original, if it has loaded, behind a module's name."""


def start() -> None:
    """Replace the names, unless that has been done."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
        for name in {module: None for each in REPLACEMENTS for module in each.modules}:
            if module := sys.modules.get(name):
                _replace(module)


def stop() -> None:
    """Put the originals back."""
    if _Finder in sys.meta_path:
        sys.meta_path.remove(_Finder)
    for module, name in [*_swapped]:
        _restore(module, name)


class _Finder:
    """Finds the libraries' modules as the other finders do, and gives each a `_Loader`."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if name not in _extras.MODULES and (package not in _PACKAGES or "tests" in name.split(".")):
            return None
        if name not in _DEFERRED:
            _deferral.wake(package, f"the script imports {name}")
        others = (each for each in sys.meta_path if each is not _Finder)
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader and spec.has_location:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Runs a module by its own loader, which has its place back by then, and swaps its names."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        run = partial(self._run, module)
        if module.__name__ in _extras.MODULES:
            _extras.run_lazily(module, self._loader)
        elif module.__name__ in _DEFERRED and _can_wait(module) and _deferral.postpone(module, run):
            _replace(module, is_waiting=True)
        else:
            run()

    def _run(self, module: ModuleType) -> None:
        for name in [name for owner, name in _swapped if owner is module]:
            _restore(module, name)
        self._loader.exec_module(module)
        originals = {
            id(ours): theirs for ours, theirs in _swapped.values() if theirs is not _ABSENT
        }
        names = vars(module)
        names.update({k: originals[id(v)] for k, v in names.items() if id(v) in originals})
        if _Finder in sys.meta_path:
            _replace(module)


def _can_wait(module: ModuleType) -> bool:
    return _deferral.outline(_DEFERRED[module.__name__]) is not None


def _replace(module: ModuleType, is_waiting: bool = False) -> None:
    for each in REPLACEMENTS:
        # Once the defining module has run, its own code and pickles need the original there.
        modules = each.modules[:-1] if each.deferred and not is_waiting else each.modules
        if module.__name__ in modules and (each.deferred or each.name in vars(module)):
            _restore(module, each.name)
            original, ours = vars(module).get(each.name, _ABSENT), stand_in_for(each)
            _swapped[module, each.name] = ours, original
            setattr(module, each.name, ours)


def _restore(module: ModuleType, name: str) -> None:
    ours, original = _swapped.pop((module, name), (_ABSENT, _ABSENT))
    if vars(module).get(name) is ours:
        delattr(module, name)
        if original is not _ABSENT:
            setattr(module, name, original)
