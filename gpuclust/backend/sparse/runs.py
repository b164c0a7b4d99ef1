"""Distances between sparse rows, reduced over runs."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gpuclust.backend import progress
from gpuclust.backend.interface import Backend, Band
from gpuclust.backend.pairs import TOLERANCE, Form, lengths_of
from gpuclust.backend.sparse.interface import SparseLoops, invert
from gpuclust.backend.sparse.rows import SparseRows


class SparseRuns:
    """See `gpuclust.backend.interface.RunDistances`."""

    def __init__(
        self, backend: Backend, loops: SparseLoops, X: SparseRows, p: float, form: Form
    ) -> None:
        self._backend, self._loops, self._X, self._p, self._form = backend, loops, X, p, form
        self.stride = len(X)

    def bands(self, bounds: np.ndarray, extremes: bool) -> Iterator[Band]:
        xp, loops, X, n = self._backend.xp, self._loops, self._X, int(bounds[-1])
        inverted, skipped, step = invert(loops, X[:n], self._p), n % len(X), loops.block_pairs // n
        for top, bottom in progress.slices("summing distances", len(X) - skipped, step + 1):
            start, stop = skipped + top, skipped + bottom
            reduced = loops.distances(X[start:stop], inverted, TOLERANCE)
            if not skipped:
                reduced[xp.arange(stop - start), xp.arange(start, stop)] = 0.0
            lengths = lengths_of(xp, reduced, self._p, self._form, out=reduced)
            block, least, most = xp.ascontiguousarray(lengths.T), None, None
            if extremes:
                runs = [block[a:b] for a, b in pairwise(bounds.tolist())]
                least = xp.stack([run.min(axis=0) for run in runs])
                most = xp.stack([run.max(axis=0) for run in runs])
            sums = self._backend.sum_segments(block, np.arange(n), bounds)
            yield Band(start, stop, sums, least, most)
