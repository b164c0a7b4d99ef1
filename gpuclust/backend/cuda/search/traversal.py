"""The interface of the traversals, and how they sample rows and scatter their visits."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.structs import Struct
from gpuclust.backend.interface import Array

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Arranged(NamedTuple):
    """Points as one traversal holds them.

    Reducers number the points by place. `originals` gives the row at each place, or is None when
    the order is the caller's.
    """

    n: int
    originals: Array | None
    layout: Any


class Traversal(Protocol):
    """Finds pairs for the reducers of `kernels/search/reducer.cuh`."""

    name: str
    device: Device
    points: Arranged

    def arrange(self, queries: Array) -> Arranged:
        """Prepare other points as queries."""

    def search(self, stage: str, reducer: Struct, queries: Arranged, tagged: bool = False) -> None:
        """Run a reducer for every query. `tagged` says that its tags can rule columns out."""

    def search_pairs(self, stage: str, reducer: Struct) -> None:
        """Run a symmetric reducer over the pairs of the points."""
        self.search(stage, reducer, self.points)


def sample_rows(X: Array, count: int) -> np.ndarray:
    """Copy about `count` rows to the host, in float64. They only guide speed."""
    stride = max(len(X) // count, 1)
    while math.gcd(stride, 2 * 3 * 5) != 1:  # avoids the periods that tables tend to have
        stride += 1
    return np.asarray(X[::stride].get(), np.float64)


def coprime_stride(count: int) -> int:
    """Return a step that scatters `count` items and reaches each once."""
    stride = max(int(count * _GOLDEN_RATIO), 1)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride
