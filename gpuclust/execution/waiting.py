"""Large results that stay on the GPU until somebody asks for them."""

import os
from weakref import WeakValueDictionary

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.execution.job import Job
from gpuclust.inputs.arrays import to_host

LEAST_BYTES = 1 << 20
_SCRATCH_SHARE = 4
"""All waiting results together take at most this part of the scratch budget."""

_on_gpus: "WeakValueDictionary[int, Waiting]" = WeakValueDictionary()


class Waiting:
    """A result for the host that nothing writes to any more."""

    def __init__(self, array: Array) -> None:
        self._array, self.nbytes = array, array.nbytes
        _on_gpus[id(self)] = self

    def fetch(self) -> np.ndarray:
        """Return the NumPy array, and free the GPU's."""
        self._array = to_host(self._array)
        _on_gpus.pop(id(self), None)
        return self._array


def may_wait(job: Job, array: Array) -> bool:
    """Tell whether `job.give` would make a large copy, and the GPU can spare the room instead."""
    xp = job.backend.xp
    travels = job.home is None and xp is not np and isinstance(array, xp.ndarray)
    if not travels or array.nbytes < LEAST_BYTES:
        return False
    held = sum(each.nbytes for each in _all_waiting())
    return held + array.nbytes <= job.backend.scratch_bytes() // _SCRATCH_SHARE


def _all_waiting() -> list[Waiting]:
    # A list of references is taken at once, so other threads may add to the dictionary meanwhile.
    return [each for reference in _on_gpus.valuerefs() if (each := reference())]


def _fetch_all() -> None:
    for each in _all_waiting():
        each.fetch()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_fetch_all)  # a child cannot use its parent's GPU
