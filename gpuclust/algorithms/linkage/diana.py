"""Divisive analysis (Kaufman and Rousseeuw 1990, chapter 6), a whole generation of splits at once.

The tree is kept as their banner: an order of the rows in which every cluster is a segment, and for
each gap between neighbours the diameter of the cluster that was split there.
"""

from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface import Backend
from gpuclust.backend.interface.linkage import Dissimilarities


class Banner(NamedTuple):
    """On the host. Gap g lies between `order[g]` and `order[g + 1]`."""

    order: np.ndarray
    gaps: np.ndarray
    """The gaps that were cut, in the order of splitting: widest first, and parents on a tie."""
    heights: np.ndarray
    """The diameter that goes with each of `gaps`."""

    def labels(self, n_clusters: int) -> np.ndarray:
        """Return the clusters after the first splits, numbered by their lowest row."""
        starts = np.append(0, np.sort(self.gaps[: n_clusters - 1]) + 1)
        numbers = np.minimum.reduceat(self.order, starts).argsort().argsort()
        labels = np.empty(len(self.order), np.int64)
        labels[self.order] = numbers.repeat(np.diff(starts, append=len(self.order)))
        return labels

    def coefficient(self) -> float:
        """Return the divisive coefficient of a whole tree, or 0 if all points coincide."""
        if not self.heights.any():
            return 0.0
        around = np.full(len(self.order) + 1, np.inf)
        around[self.gaps + 1] = self.heights
        return float(1 - np.minimum(around[:-1], around[1:]).mean() / self.heights[0])


def diana(backend: Backend, points: Dissimilarities, n_splits: int) -> Banner:
    """Make the first `n_splits` splits of the points, which are in the order of their rows."""
    n = len(points.rows)
    order, gaps, heights = np.arange(n), [np.zeros(0, np.int64)], [np.zeros(0)]
    firsts, sizes = np.zeros(1, np.int64), np.array([n])
    while n_splits and len(sizes):
        positions, starts = _ranges(firsts, sizes), np.append(0, sizes.cumsum())
        members = points.take(backend.asarray(order[positions]))
        segments = backend.asarray(starts, np.int32)
        within = backend.linkage.within_clusters(members, segments)
        diameters = np.maximum.reduceat(backend.to_host(within.greatest), starts[:-1])
        # Where all distances are equal, each split takes off the lowest row and no more.
        even = np.minimum.reduceat(backend.to_host(within.least), starts[:-1]) == diameters
        wanted = _among_widest(heights, diameters, n_splits)
        peeled, split = wanted & even, wanted & ~even
        splitting = backend.asarray(split)
        moved = backend.linkage.find_splinters(members, segments, within.totals, splitting)
        # The part with the lowest row goes left, and both keep their rows ascending.
        moved = backend.to_host(moved)
        right = moved != moved[starts[:-1]].repeat(sizes)
        sides = 2 * np.arange(len(sizes)).repeat(sizes) + right
        order[positions] = order[positions[sides.argsort(kind="stable")]]
        left = sizes - np.add.reduceat(right, starts[:-1], dtype=np.int64)
        counts = np.where(peeled, sizes - 1, split)
        gaps.append(_ranges(np.where(peeled, firsts, firsts + left - 1), counts))
        heights.append(diameters.repeat(counts))
        firsts = np.stack([firsts, firsts + left], axis=1)[split].ravel()
        sizes = np.stack([left, sizes - left], axis=1)[split].ravel()
        firsts, sizes = firsts[sizes > 1], sizes[sizes > 1]
        progress.report("dividing", min(sum(map(len, gaps)), n_splits), n_splits)
    all_heights = np.concatenate(heights)
    ranked = (-all_heights).argsort(kind="stable")[:n_splits]
    return Banner(order, np.concatenate(gaps)[ranked], all_heights[ranked])


def _ranges(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the ranges of these sizes that begin at `firsts`, one after another."""
    return np.arange(sizes.sum()) + (firsts - sizes.cumsum() + sizes).repeat(sizes)


def _among_widest(earlier: list[np.ndarray], diameters: np.ndarray, count: int) -> np.ndarray:
    """Tell which `diameters` are among the `count` widest so far. The others need no split."""
    if sum(map(len, earlier)) + len(diameters) <= count:
        return np.ones(len(diameters), bool)
    known = np.concatenate([*earlier, diameters])
    chosen = np.zeros(len(known), bool)
    chosen[(-known).argsort(kind="stable")[:count]] = True
    return chosen[-len(diameters) :]
