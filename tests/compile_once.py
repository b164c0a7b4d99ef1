"""Makes a process wait for a loop that another one is compiling, and then load it from disk."""

import hashlib
import os
from functools import cache, wraps
from pathlib import Path

from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

_LOCKS = Path(__file__).parents[1] / "build" / "locks"


@cache
def install():
    """Apply to the loops that are defined from now on."""
    if not hasattr(os, "lockf"):
        return
    _LOCKS.mkdir(parents=True, exist_ok=True)
    compile_loop = Dispatcher.compile

    @wraps(compile_loop)
    def compile_in_turn(self, signature):
        if self.stats.cache_path is None:  # inlined, or from another library
            return compile_loop(self, signature)
        key = repr((self.py_func.__module__, self.py_func.__qualname__, signature))
        path = _LOCKS / hashlib.sha256(key.encode()).hexdigest()[:32]
        # Numba's own lock comes first, or two threads could each hold what the other needs.
        with global_compiler_lock, path.open("w") as file:
            os.lockf(file.fileno(), os.F_LOCK, 0)
            return compile_loop(self, signature)

    Dispatcher.compile = compile_in_turn


def dask_setup(worker):
    """Dask calls this in each worker that preloads the module."""
    install()
