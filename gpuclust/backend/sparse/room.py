"""Refuses arrays that grow with the columns of sparse rows, and so may be far larger than those."""

from gpuclust.backend import budget
from gpuclust.backend.interface import Backend

# Asking a device for its free memory would be a noticeable part of a call that needs less.
_SURELY_FREE = 64 << 20


def require_room(backend: Backend, needed: int, subject: str, remedy: str) -> None:
    """Raise MemoryError unless the `needed` bytes are free and within the caller's budget."""
    if needed <= budget.scratch(_SURELY_FREE):
        return
    allowed = min(backend.free_bytes(), budget.limit() or needed)
    if needed > allowed:
        raise MemoryError(
            f"{subject} need about {budget.in_words(needed)} on {backend.name}, but the memory "
            f"budget, or what is free, is {budget.in_words(allowed)}. {remedy}"
        )
