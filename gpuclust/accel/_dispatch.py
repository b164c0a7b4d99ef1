"""Runs each call on gpuclust if it can, and otherwise on the original.

A stand-in that gpuclust fitted holds our estimator, its twin, and shares the twin's public
attributes. A refusal of ours, a ValueError or TypeError, sends the call to the original, which then
either supports it or raises its own error.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from gpuclust.accel._table import Parameters, Replacement, UnsupportedError

FITTING = ("fit", "fit_predict", "fit_transform", "partial_fit", "update")
_TWIN, _IS_COMPLETE = "_gpuclust_twin", "_gpuclust_is_complete"

_inside = ContextVar("inside", default=False)
"""Set during a call, so that the original's own calls of stand-ins stay on the original."""
_said: set[str] | None = None
_signature: Callable[[Any], inspect.Signature] = cache(inspect.signature)


def set_verbose(verbose: bool) -> None:
    """Start or stop saying what ran where."""
    global _said
    _said = set() if verbose else None


def twin_of(model: Any) -> Any:
    """Return our estimator behind a stand-in that gpuclust fitted, and else None."""
    return getattr(model, "__dict__", {}).get(_TWIN)


def call_function(replacement: Replacement, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function. Ours receives the twins of fitted stand-ins."""

    def ours() -> tuple[Any, str]:
        bound = _signature(original).bind(*args, **kwargs)
        given = {name: _as_argument(value) for name, value in bound.arguments.items()}
        for name, parameter in _signature(original).parameters.items():
            if parameter.kind == parameter.VAR_KEYWORD:
                given |= given.pop(name, {})
        function = resolve_name(replacement.ours)
        return function(**_for_ours(replacement, original, function, given)), "gpuclust"

    return _either(replacement.path, ours, partial(original, *args, **kwargs))


def call_method(
    replacement: Replacement, stand_in: type, name: str, model: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Call a method of a `model`, which is an instance of the class `stand_in`."""
    method = getattr(super(stand_in, model), name)

    def ours() -> tuple[Any, str]:
        twin = _ready_twin(replacement, stand_in, name, model)
        result = getattr(twin, name)(*args, **kwargs)
        if name in FITTING:
            _forget_fit(replacement, model)
            vars(model).update(_learnt(twin), **{_TWIN: twin})
        return model if result is twin else result, f"gpuclust ({twin.device_})"

    def theirs() -> Any:
        if name not in FITTING or _continues(model, name):
            complete(replacement, model)
        elif twin_of(model):
            _forget_fit(replacement, model)
        result = method(*args, **kwargs)
        if name in FITTING:
            vars(model).pop(_TWIN, None)
            vars(model).pop("device_", None)
        return result

    if _inside.get():
        return method(*args, **kwargs)
    return _either(f"{replacement.path}.{name}", ours, theirs)


def complete(replacement: Replacement, model: Any) -> None:
    """Give a model that gpuclust fitted the private state that the original's code reads."""
    if replacement.complete and (twin := twin_of(model)) and _IS_COMPLETE not in vars(model):
        del vars(model)[_TWIN]  # meanwhile a missing attribute is simply missing
        try:
            with _within_call():
                replacement.complete(model, twin)
            vars(model)[_IS_COMPLETE] = True
        finally:
            vars(model)[_TWIN] = twin


def say(line: str) -> None:
    """In verbose mode, print a line unless it was printed before."""
    if _said is not None and line not in _said:
        _said.add(line)
        print(f"gpuclust.accel: {line}", file=sys.stderr)


def _either(path: str, ours: Callable[[], tuple[Any, str]], theirs: Callable[[], Any]) -> Any:
    if _inside.get():
        return theirs()
    from sklearn import get_config

    from gpuclust.execution.selection import requested_device

    requested_device("auto")  # a misspelt GPUCLUST_DEVICE must not pass for an unsupported call
    with _within_call():
        try:
            if get_config()["array_api_dispatch"]:
                raise UnsupportedError("array_api_dispatch is set")
            result, place = ours()
        except (ValueError, TypeError) as refusal:
            say(f"{path} ran on the original: {refusal}")
        else:
            say(f"{path} ran on {place}")
            return result
        return theirs()


@contextmanager
def _within_call() -> Iterator[None]:
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)


def _ready_twin(replacement: Replacement, stand_in: Any, name: str, model: Any) -> Any:
    """Return the twin, with the model's parameters and attributes, which a script may have set."""
    if type(model) is not stand_in:
        raise UnsupportedError(f"the subclass {type(model).__name__} may rely on its internals")
    kind, twin = resolve_name(replacement.ours), twin_of(model)
    if not hasattr(kind, name):
        raise UnsupportedError("gpuclust has no such method")
    starts = name in FITTING and not (_continues(model, name) and _learnt(model))
    if not (starts or twin):
        raise UnsupportedError("gpuclust did not fit this model")
    if name in FITTING and hasattr(model, "_parameter_constraints"):
        model._validate_params()
    given = {
        each: getattr(model, each)
        for each in _signature(stand_in).parameters
        if hasattr(model, each)
    }
    given |= vars(model).get(replacement.keywords, {})
    fresh = kind(**_for_ours(replacement, stand_in, kind, given))
    if starts:
        return fresh
    vars(twin).update(_learnt(model), **vars(fresh))
    return twin


def _for_ours(replacement: Replacement, original: Any, ours: Any, given: Parameters) -> Parameters:
    """Translate parameters. One that we lack must have the original's default."""
    if callable(given.get("metric")):
        raise UnsupportedError("the metric is a function")
    given, defaults = replacement.translate(given), _signature(original).parameters
    known = _signature(ours).parameters
    if any(each.kind == each.VAR_KEYWORD for each in known.values()):
        return given
    for name in given.keys() - known.keys():
        value, default = given.pop(name), getattr(defaults.get(name), "default", ...)
        if type(value) is not type(default) or value != default:
            raise UnsupportedError(f"gpuclust has no parameter {name}")
    return given


def _as_argument(value: Any) -> Any:
    """Return a stand-in's twin, unless it has been given other clusters, as `hdbscan.flat` does."""
    twin = twin_of(value)
    return twin if twin and vars(twin).get("labels_") is vars(value).get("labels_") else value


def _continues(model: Any, name: str) -> bool:
    """Tell whether a fitting method builds on the former fit, if there is one."""
    return name in ("partial_fit", "update") or getattr(model, "warm_start", False)


def _learnt(model: Any) -> dict[str, Any]:
    """Return the public fitted attributes, and the one that names a transformer's columns."""
    return {
        name: getattr(model, name)
        for name in [*vars(model), *vars(model).get("_waiting", ())]
        if (name[-1] == "_" and name[0] != "_") or name == "_n_features_out"
    }


def _forget_fit(replacement: Replacement, model: Any) -> None:
    for name in [*_learnt(model), *replacement.private, *replacement.derived, _TWIN, _IS_COMPLETE]:
        vars(model).pop(name, None)
