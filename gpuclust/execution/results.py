"""Room for a result that may be far larger than the input: new, or the caller's `out`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuclust.algorithms.search.pairs import RESULT_BYTES, TooManyPairsError
from gpuclust.backend import budget, host_memory
from gpuclust.backend.interface import Array
from gpuclust.execution.job import Job
from gpuclust.inputs.parameters import InputError


def result_matrix(
    job: Job, out: Any, shape: tuple[int, int], dtype: Any, remedy: str, *inputs: Array
) -> tuple[Array, Job]:
    """Return `out`, or else a new matrix where the input lives, and the job that can `put` to it.

    A matrix that does not fit is refused with the `remedy`.
    """
    if out is not None:
        _check_out(out, shape, inputs)
        return out, Job(job.backend, None)
    require_host_room(job.home, shape[0] * shape[1] * np.dtype(dtype).itemsize, remedy)
    try:
        return job.empty(shape, dtype), job
    except MemoryError as error:
        raise MemoryError(f"A result of shape {shape} does not fit. {remedy}") from error


def require_host_room(home: int | None, needed: int, remedy: str) -> None:
    """Refuse a host result that the system would promise now, and later kill the process for.

    `home` is the GPU that will hold the result, if any.
    """
    if home is None and needed > (available := host_memory.free_bytes()):
        raise MemoryError(
            f"The result needs {needed / 1e9:,.1f} GB, but the host has {available / 1e9:,.1f} GB "
            f"free. {remedy}"
        )


def most_pairs(job: Job) -> int:
    """Return how many pairs a result has room for, on the host and where the input lives."""
    free = host_memory.free_bytes()
    return (free if job.home is None else min(free, job.backend.free_bytes())) // RESULT_BYTES


@contextmanager
def room_for_pairs(job: Job, remedy: str, copies: int = 1) -> Iterator[int]:
    """Yield `most_pairs`, and refuse a search that finds more with their count and the `remedy`.

    `copies` says how many times the caller will hold them.
    """
    most, size = most_pairs(job) // copies, RESULT_BYTES * copies
    try:
        yield most
    except TooManyPairsError as error:
        needed, free = (budget.in_words(count * size) for count in (error.count, most))
        raise MemoryError(
            f"About {error.count:,} pairs lie within the radius. They need {needed}, but only "
            f"{free} is free. {remedy}"
        ) from None


def _check_out(out: Any, shape: tuple[int, int], inputs: tuple[Array, ...]) -> None:
    if not isinstance(out, np.ndarray) or out.shape != shape or out.dtype.kind != "f":
        raise InputError(f"out must be a NumPy float array of the shape {shape}.")
    if any(isinstance(X, np.ndarray) and np.may_share_memory(out, X) for X in inputs):
        raise InputError("out overlaps the input, which is never written to. Pass another array.")
