"""Assembles the stand-in for the module `cupy`."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from tests.emulator import allowed, cuda_api
from tests.emulator.arrays import DeviceArray, call_allowed, compute
from tests.emulator.card import Card
from tests.emulator.creation import Creation


def stand_in(cards: list[Card]) -> ModuleType:
    """Return a module that looks like CuPy and runs on each thread's current card."""
    modules = [_on_card(card) for card in cards]
    if len(modules) == 1:
        return modules[0]
    front = ModuleType("cupy")
    vars(front)["__getattr__"] = lambda name: getattr(modules[cards[0].current.ordinal], name)
    return front


def _on_card(card: Card) -> ModuleType:
    module, creation = ModuleType("cupy"), Creation(card)
    vars(module).update(
        {name: getattr(np, name) for name in allowed.SHARED_WITH_NUMPY},
        **{name: getattr(creation, name) for name in vars(Creation) if not name.startswith("_")},
        **{name: _function(card, name) for name in allowed.FUNCTIONS},
        **{name: _constructor(card, name) for name in allowed.CONSTRUCTORS},
        **{name: _ufunc(card, name) for name in allowed.UFUNCS},
        ndarray=DeviceArray,
        cuda=cuda_api.cuda_namespace(card),
        get_default_memory_pool=partial(cuda_api.memory_pool, card),
        __version__="14.0.0",
        __getattr__=_refuse,
    )
    return module


def _function(card: Card, name: str) -> Callable[..., Any]:
    parameters = allowed.FUNCTIONS[name].split()

    def call(first: Any, /, *args: Any, **kwargs: Any) -> Any:
        arrays = first if parameters[0] == "tup" else [first]
        if not all(isinstance(array, DeviceArray) for array in arrays):
            raise TypeError(f"cupy.{name} needs device arrays, got {type(first).__name__}")
        return call_allowed(card, getattr(np, name), parameters, (first, *args), kwargs)

    return call


def _constructor(card: Card, name: str) -> Callable[..., Any]:
    parameters = allowed.CONSTRUCTORS[name].split()

    def call(*args: Any, **kwargs: Any) -> Any:
        if any(isinstance(value, DeviceArray) for value in (*args, *kwargs.values())):
            raise TypeError(f"cupy.{name} needs host numbers, got a device array")
        return call_allowed(card, getattr(np, name), parameters, args, kwargs)

    return call


def _ufunc(card: Card, name: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs.keys() <= set(allowed.UFUNC_KEYWORDS):
            raise TypeError(f"cupy.{name} takes only: {', '.join(allowed.UFUNC_KEYWORDS)}")
        if any(isinstance(value, list | tuple) for value in args):
            raise TypeError(f"cupy.{name} needs device arrays or scalars, got a sequence")
        return compute(card, getattr(np, name), *args, **kwargs)

    return call


def _refuse(name: str) -> NoReturn:
    raise AttributeError(f"the emulated cupy has no {name}: see tests/emulator/allowed.py")
