"""How loops are compiled: on first use, without the interpreter lock, and cached on disk."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import intrinsic, overload, overload_method, register_jitable

from gpuclust.jit import internals

Function = TypeVar("Function", bound=Callable[..., Any])

_INLINE: dict[str, Any] = {"forceinline": True, **internals.OPTIONS}
_OVERLOAD: dict[str, Any] = {"strict": False, "jit_options": _INLINE}


def compiled(function: Function) -> Function:
    """Compile a loop that Python calls. It cannot allocate arrays."""
    return internals.cached(numba.njit(nogil=True, **internals.OPTIONS), function)


def inlined(function: Function) -> Function:
    """Make a function callable from compiled loops, and part of their machine code."""
    return register_jitable(**_INLINE)(function)


def reordered(function: Function) -> Function:
    """Make a function callable from compiled loops, and let it add in any order."""
    return register_jitable(fastmath={"reassoc", "contract"}, **internals.OPTIONS)(function)


def inlined_method(method: Function) -> Function:
    """Let compiled loops call a protocol's method on any named tuple that has it.

    A loop is then compiled, and cached, once for each class. Passing functions in instead would
    miss the disk cache in every process.
    """

    @functools.wraps(method)
    def implementation(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, method.__name__, None)

    overload_method(numba.types.BaseNamedTuple, method.__name__, **_OVERLOAD)(implementation)
    return method


def inlined_by_type(choose: Callable[..., Any], function: Any = None) -> Callable[..., Any]:
    """Inline in compiled loops the function that `choose` returns for its arguments' types.

    Loops call it as `function`, by default as `choose` itself.
    """
    overload(function or choose, **_OVERLOAD)(choose)
    return choose


def is_array(numba_type: Any) -> bool:
    """Tell whether a type that `inlined_by_type` hands over is that of an array."""
    return isinstance(numba_type, numba.types.Array)


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a Numba intrinsic, for a machine instruction that Python cannot express."""
    return intrinsic(definition)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that writable and read-only input share one compilation."""
    view = array.view()
    view.flags.writeable = False
    return view
