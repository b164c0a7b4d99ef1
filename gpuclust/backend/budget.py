"""The caller's limit on the memory that one call may use on its device."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuclust.backend.interface import Backend

VARIABLE = "GPUCLUST_MEMORY_BUDGET"
SCRATCH_SHARE = 4
"""One part in this many of a budget is for temporary tiles, which size themselves."""
SURELY_FREE = 64 << 20
"""A call that needs less does not ask the device for its free memory, which would take too long."""

_SIZE = re.compile(r"(\d+\.?\d*(?:e\+?\d+)?) *(?:([kmgt])(i?))?b?")
_limit: ContextVar[int | None] = ContextVar("gpuclust_memory_budget", default=None)


@contextmanager
def memory_budget(size: int | str | None) -> Iterator[None]:
    """Limit the memory that each call in this thread uses on its device, GPU or CPU.

    Host arrays that need more stream through in blocks, and give the same labels. A method that
    cannot stream raises MemoryError. Free memory is a limit in any case.

    Parameters
    ----------
    size : int, str or None
        Bytes, or a size such as "500MB" or "8GiB". It overrides `GPUCLUST_MEMORY_BUDGET`.
        None changes nothing.

    Examples
    --------
    >>> from gpuclust import KMeans
    >>> with memory_budget("2GB"):
    ...     model = KMeans(2).fit([[0], [1], [10], [11]])
    """
    token = _limit.set(_limit.get() if size is None else _read("The memory budget", size))
    try:
        yield
    finally:
        _limit.reset(token)


def limit() -> int | None:
    """Return the bytes that the caller allows, if the caller has said."""
    given = _limit.get()
    if given is None and (text := os.environ.get(VARIABLE)):
        return _read(VARIABLE, text)
    return given


def scratch(available: int) -> int:
    """Return how much of these bytes temporary arrays may take."""
    allowed = limit()
    return available if allowed is None else min(available, allowed // SCRATCH_SHARE)


def require_room(backend: "Backend", needed: int, subject: str, remedy: str) -> None:
    """Raise MemoryError unless the `needed` bytes are free and within the caller's budget."""
    if needed <= scratch(SURELY_FREE):
        return
    allowed = min(backend.free_bytes(), limit() or needed)
    if needed > allowed:
        raise MemoryError(
            f"{subject} need about {in_words(needed)} on {backend.name}, but the memory "
            f"budget, or what is free, is {in_words(allowed)}. {remedy}"
        )


def in_words(size: float) -> str:
    """Return a number of bytes as a size that `memory_budget` takes."""
    power = sum(size >= 999.5 * 1000**i for i in range(4))
    return f"{size / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def _read(name: str, size: object) -> int:
    match, count = _SIZE.fullmatch(str(size).strip().lower()), 0.0
    if match:
        power = " kmgt".index(match[2] or " ")
        count = float(match[1]) * (1024 if match[3] else 1000) ** power
    if not 1 <= count < 2**63:
        raise ValueError(
            f"{name} must be a positive number of bytes, or a size such as '500MB' or '8GiB', "
            f"got {size!r}."
        )
    return int(count)
