"""Long work runs in slices, which report to whoever listens and let Ctrl-C through."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gpuclust import forks

Listener = Callable[[str, int, int], None]
"""Called with the name of a stage, the work done and the total work."""

_listener: ContextVar[Listener | None] = ContextVar("gpuclust_progress", default=None)


@contextmanager
def reporting(listener: Listener | None) -> Iterator[None]:
    """Send this thread's progress to `listener`. None silences an inner stage."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(stage: str, done: int, total: int) -> None:
    """Tell the listener, if any, how far `stage` has come."""
    forks.checkpoint()
    listener = _listener.get()
    if listener is not None:
        listener(stage, done, total)


def slices(stage: str, total: int, step: int) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) over `total` items, reporting after each slice."""
    for start in range(0, total, step):
        stop = min(start + step, total)
        yield start, stop
        report(stage, stop, total)
