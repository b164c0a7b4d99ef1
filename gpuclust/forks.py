"""Makes `os.fork` wait until the other threads' jobs are between two slices of work.

A fork in the middle of a slice can hang either process. OpenBLAS stops its threads before a fork,
and waits for ever for one that is multiplying. The child inherits the locks of Numba's compiler and
of unfinished imports, but not the threads that would release them.
"""

# A fork calls the latest hook first. These two modules' hooks must come after ours, since they take
# locks that a job may need on its way to a checkpoint.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, lru_cache
from typing import Any

PATIENCE = 30
"""Seconds after which a fork goes ahead, since a job may be waiting for the thread that forks."""

_changed = threading.Condition()
_working: set[int] = set()
_forking: set[int] = set()


@contextmanager
def postponed() -> Iterator[None]:
    """Make other threads' forks wait for the end of this block, or for a `checkpoint` in it."""
    with _marked(working=True):
        yield


def allowed() -> AbstractContextManager[None]:
    """Let forks happen while this thread waits for others."""
    return _marked(working=False)


def checkpoint() -> None:
    """Pause for a fork, if one is waiting."""
    if _forking:
        with allowed():
            pass


@contextmanager
def _marked(working: bool) -> Iterator[None]:
    thread = threading.get_ident()
    before = thread in _working
    try:
        _mark(thread, working)
        yield
    finally:
        _mark(thread, before)


def _mark(thread: int, working: bool) -> None:
    if working == (thread in _working):
        return
    with _changed:
        if working:
            _changed.wait_for(lambda: not _forking)
            _working.add(thread)
        else:
            _working.discard(thread)
            _changed.notify_all()


def _before_fork() -> None:
    _changed.acquire()
    _forking.add(threading.get_ident())
    _changed.wait_for(lambda: _working <= _forking, PATIENCE)
    _locking_properties(len(sys.modules))  # found once here, not again in every child


def _in_parent() -> None:
    _forking.discard(threading.get_ident())
    _changed.notify_all()
    _changed.release()


def _in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _working.intersection_update({threading.get_ident()})
    _forking.clear()
    for each in _locking_properties(len(sys.modules)):
        each.lock = threading.RLock()


@lru_cache(maxsize=1)
def _locking_properties(n_modules: int) -> list[Any]:
    """List our cached properties. In Python 3.11 each has one lock, which a paused job may hold."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("gpuclust")]
    classes = {each for m in modules for each in vars(m).copy().values() if isinstance(each, type)}
    members = (member for each in classes for member in vars(each).copy().values())
    return [each for each in members if isinstance(each, cached_property) and hasattr(each, "lock")]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
