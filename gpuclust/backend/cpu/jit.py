"""How loops are compiled: on first use, without the interpreter lock, and cached on disk."""

import contextlib
import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, overload, overload_method, register_jitable

from gpuclust.backend import forks

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the run-time library, passing an array costs no atomic reference count. The price is
# that compiled code cannot allocate: its caller passes scratch space in.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_CACHE_FILE = re.compile(r".+_(?P<digest>[0-9a-f]{8})-\d+\.py.+\.nb[ic]")


def compiled(function: Function) -> Function:
    """Compile a loop that Python calls. It cannot allocate arrays."""
    # Numba notices edits to the function's own file only, and names cache files after this.
    digest = _digest_of_sources(Path(inspect.getfile(function)).parent)
    function.__qualname__ += "_" + digest
    dispatcher: Any = numba.njit(nogil=True, **OPTIONS)(function)
    dispatcher.compile = forks.postponed()(dispatcher.compile)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher._cache = _DiskCache(function, digest)
    return dispatcher


def inlined(function: Function) -> Function:
    """Make a function callable from compiled loops, and part of their machine code."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


def inlined_method(method: Function) -> Function:
    """Let compiled loops call a protocol's method on any named tuple that has it.

    A loop is then compiled, and cached, once for each class. Passing functions in instead would
    miss the disk cache in every process.
    """

    @functools.wraps(method)
    def implementation(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, method.__name__, None)

    options: dict[str, Any] = {"strict": False, "jit_options": {"forceinline": True, **OPTIONS}}
    overload_method(numba.types.BaseNamedTuple, method.__name__, **options)(implementation)
    return method


def inlined_by_type(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Inline in compiled loops the function that `choose` returns for its arguments' types."""
    options: dict[str, Any] = {"strict": False, "jit_options": {"forceinline": True, **OPTIONS}}
    overload(choose, **options)(choose)
    return choose


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a Numba intrinsic, for a machine instruction that Python cannot express."""
    return intrinsic(definition)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that writable and read-only input share one compilation."""
    view = array.view()
    view.flags.writeable = False
    return view


class _DiskCache(FunctionCache):
    """The cache of `enable_caching`, except that a damaged or unwritable file is only a miss."""

    def __init__(self, function: Callable[..., Any], digest: str) -> None:
        super().__init__(function)
        self._digest = digest

    def load_overload(self, argument_types: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):  # unpickling a damaged file may raise anything
            loaded = super().load_overload(argument_types, context)
            # Numba writes its index first, so a failed save can leave it naming other code.
            if loaded is None or loaded.signature.args == tuple(argument_types):
                return loaded
        with contextlib.suppress(OSError):
            self.flush()
        return None

    def save_overload(self, argument_types: Any, result: Any) -> None:
        with contextlib.suppress(Exception):  # it reads the index too, which may still be damaged
            super().save_overload(argument_types, result)
        _remove_outdated(self.cache_path, self._digest)


@functools.cache
def _remove_outdated(folder: str, digest: str) -> None:
    """Delete the loops of other versions of the sources. Numba never overwrites their files."""
    with contextlib.suppress(OSError):
        for path in Path(folder).iterdir():
            if (match := _CACHE_FILE.fullmatch(path.name)) and match["digest"] != digest:
                path.unlink(missing_ok=True)


@functools.cache
def _digest_of_sources(folder: Path) -> str:
    """Hash every file from which a loop in `folder` may take code or constants."""
    here = Path(__file__).parent
    files = sorted({file for each in (folder, here, here.parent) for file in each.glob("*.py")})
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:8]
