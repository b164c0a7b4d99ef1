"""Makes the classes and functions that take the originals' places.

Each is an attribute of this module, named after its path, so a pickle finds it in any process.
"""

import functools
import inspect
from importlib import import_module
from typing import Any

from gpuclust.accel import _deferral, _dispatch
from gpuclust.accel._table import REPLACEMENTS, Replacement

_METHODS = """
    aic bic dbscan_clustering inverse_transform kneighbors kneighbors_graph predict predict_proba
    radius_neighbors radius_neighbors_graph sample score score_samples transform
"""
_made: dict[Replacement, Any] = {}


def stand_in_for(replacement: Replacement) -> Any:
    """Return the one stand-in of a replacement."""
    if replacement not in _made:
        original = _deferral.outline(replacement) if replacement.deferred else None
        if original is None:
            original = getattr(import_module(replacement.modules[0]), replacement.name)
        if replacement not in _made:  # as it is if that import has just replaced the name
            made = (_subclass if inspect.isclass(original) else _function)(replacement, original)
            made.__module__, made.__qualname__ = __name__, _key(replacement)
            _made.setdefault(replacement, made)
    return _made[replacement]


def __getattr__(name: str) -> Any:
    for replacement in REPLACEMENTS:
        if name == _key(replacement):
            return stand_in_for(replacement)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _key(replacement: Replacement) -> str:
    return replacement.path.replace(".", "_")


def _function(replacement: Replacement, original: Any) -> Any:
    @functools.wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        return _dispatch.call_function(replacement, original, *args, **kwargs)

    return function


def _subclass(replacement: Replacement, original: type) -> Any:
    def method(name: str) -> Any:
        @functools.wraps(getattr(original, name))
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            return _dispatch.call_method(replacement, made, name, self, *args, **kwargs)

        return call

    def missing(self: Any, name: str) -> Any:
        if name in replacement.private:
            _dispatch.complete(replacement, self)
        if name in replacement.derived:
            twin = _dispatch.twin_of(self)
            vars(self)[name] = twin and replacement.derived[name](self, twin)
        return original.__getattribute__(self, name)  # type: ignore[call-arg]

    names = [name for name in (*_dispatch.FITTING, *_METHODS.split()) if hasattr(original, name)]
    members = {name: method(name) for name in names} | {"__doc__": original.__doc__}
    if replacement.private or replacement.derived:
        members["__getattr__"] = missing
    made = type(original)(original.__name__, (original,), members)
    return made
