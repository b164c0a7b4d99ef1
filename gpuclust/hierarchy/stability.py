"""How long each cut of a hierarchy of mutual reachability lasts as eps grows.

Cuts are nested, so one number tells how much two of them differ: the share of all pairs of rows
that lie in one cluster. It jumps when large clusters merge, and hardly moves when a speck does.

A cut's *duration* is the width, in log eps, of the cuts around it, each discounted exponentially
by its difference in the log odds of that share. Its *information* is the collision entropy of its
clusters' sizes, times the share of pairs in which neither row is noise: about 0 for one cluster
with outliers, and for a few specks amid noise. Its *stability* is the product of the two.

Rounded columns part the rows by their values at any eps below their step, and make distances jump
above it. The duration leaves out both effects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.hierarchy.reachability import Hierarchy

TOLERANCE = 0.2
"""The difference in log odds at which another cut counts 1 / e."""
_STEPS = 40
"""Cuts within TOLERANCE / _STEPS are pooled, which makes the discounted sum a convolution."""
_REACH = 5 * _STEPS


class StableRange(NamedTuple):
    """A local peak of stability, and the range of eps around it with nearly the same clusters."""

    eps: float
    low: float
    high: float


class Rounding(NamedTuple):
    """A rounded column's step, and the entropy that its values add to those of coarser columns."""

    step: float
    entropy: float


class Stability:
    """The stability of every cut. Cut i holds from `heights[i]` up to `heights[i + 1]`."""

    def __init__(self, hierarchy: Hierarchy, rounded: Sequence[Rounding] = ()) -> None:
        n, heights = len(hierarchy.core), hierarchy.heights
        linkage = hierarchy.linkage()
        sizes = np.concatenate([np.ones(n), linkage[:, 3]])[linkage[:, :2].astype(np.int64)]
        together = np.cumsum(sizes[:, 0] * sizes[:, 1]) / max(n * (n - 1) / 2, 1)
        # Equal merges happen at once. The last cut is one cluster, and tells nothing.
        last = np.flatnonzero((heights[:-1] < heights[1:]) & np.isfinite(heights[1:]))
        self.heights = self._odds = self._scores = np.empty(0)
        if len(last) == 0:
            return
        self.heights = np.append(heights[last], heights[last[-1] + 1])
        together, core = (
            together[last],
            np.sort(hierarchy.core).searchsorted(heights[last], "right"),
        )
        clustered = core * (core - 1.0) / (n * (n - 1))
        entropy = np.log(np.maximum(clustered / together, 1))
        self._odds = np.log(together / (1 - together))
        pools = ((self._odds - self._odds[0]) * (_STEPS / TOLERANCE)).astype(np.int64)
        discounts = np.exp(-abs(np.arange(-_REACH, _REACH + 1)) / _STEPS)
        widths, uncertainty = _widths(self._edges(), entropy, rounded)
        duration = np.convolve(np.bincount(pools, widths), discounts)[_REACH:][pools] - uncertainty
        self._scores = clustered * entropy * np.maximum(duration, 0)

    def at(self, eps: float) -> float:
        """Return the stability of the cut at <= `eps`."""
        cut = int(self.heights.searchsorted(eps, "right")) - 1
        return float(self._scores[cut]) if 0 <= cut < len(self._scores) else 0.0

    def ranges(self, count: int) -> list[StableRange]:
        """Return up to `count` peaks with clearly different clusters, the most stable first."""
        found: list[StableRange] = []
        scores, edges = self._scores.copy(), self._edges()
        while len(found) < count and scores.max(initial=0) > 0:
            cut = int(scores.argmax())
            apart = abs(self._odds - self._odds[cut]) / TOLERANCE
            same, near = np.flatnonzero(apart <= 1 / _STEPS), np.flatnonzero(apart <= 0.5)
            middle = np.sqrt(edges[same[0]]) * np.sqrt(edges[same[-1] + 1])
            found.append(StableRange(*map(float, (middle, edges[near[0]], edges[near[-1] + 1]))))
            scores[apart <= 2] = 0
        return found

    def _edges(self) -> np.ndarray:
        """Duplicates merge at 0, which has no logarithm: their cut counts as one doubling."""
        return np.where(self.heights > 0, self.heights, self.heights[1:2] / 2)


def _widths(
    edges: np.ndarray, entropy: np.ndarray, rounded: Sequence[Rounding]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cut's width in log eps, and the width that an error of half a step spans.

    Below a step, a width counts only for the share of the entropy that the column leaves open.
    """
    logs = np.log(edges)
    widths, crossed = np.diff(logs), np.zeros(len(entropy))
    for step, explained in rounded:
        widths -= np.diff(np.minimum(logs, np.log(step))) * explained / np.maximum(entropy, 1e-9)
        crossed = np.maximum(crossed, step * (edges[1:] >= step))
    return np.maximum(widths, 0), np.log1p(crossed / 2 / np.maximum(edges[:-1], crossed))
