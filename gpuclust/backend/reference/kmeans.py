"""Nearest centres, exact sums by cluster, and greedy k-means++ seeding."""

import numpy as np

from gpuclust.backend import summation
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.kmeans import Grid, Means, RunningMeans
from gpuclust.backend.reference.arrays import as_float64, lane_sum, require_small
from gpuclust.backend.reference.distances import reduced
from gpuclust.backend.summation import LIMB_BITS


class CenterSearch:
    def __init__(self, X: Array) -> None:
        self._X = as_float64(X)

    def assign(self, centers: np.ndarray) -> np.ndarray:
        return reduced(self._X, centers, 2).argmin(axis=1).astype(np.int32)

    def assign_and_measure(
        self, centers: np.ndarray, squares: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        labels = self.assign(centers)
        return labels, own_distances(self._X, centers, labels)

    def for_others(self, X: Array) -> "CenterSearch":
        return CenterSearch(X)


center_search = CenterSearch


def own_distances(X: Array, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return reduced(X, centers, 2)[np.arange(len(X)), labels]


class GroupSums:
    """Sums in the integer limbs that `summation` defines."""

    def __init__(self, X: Array, weights: np.ndarray | None, n_groups: int, grid: Grid) -> None:
        require_small(len(X), grid.limbs, X.shape[1] + 1)
        rest = np.column_stack([as_float64(X), np.ones(len(X))])
        rest *= 1.0 if weights is None else weights[:, None]
        self._units = np.ldexp(grid.unit, LIMB_BITS * np.arange(grid.limbs + 1))
        self._terms = np.empty((len(X), grid.limbs, rest.shape[1]), np.int64)
        for limb in reversed(range(grid.limbs)):
            self._terms[:, limb] = np.rint(rest / self._units[limb])
            rest -= self._terms[:, limb] * self._units[limb]
        self.limbs = np.zeros((n_groups, *self._terms.shape[1:]), np.int64)
        self._labels, self._changed = np.full(len(X), -1), 0

    def regroup(self, labels: np.ndarray) -> None:
        placed = self._labels >= 0
        np.subtract.at(self.limbs, self._labels[placed], self._terms[placed])
        np.add.at(self.limbs, labels, self._terms)
        self._labels, self._changed = labels, self._changed + int((labels != self._labels).sum())

    @np.errstate(invalid="ignore", divide="ignore")
    def means(self, previous: np.ndarray, unit_length: bool) -> Means:
        sums, carries = np.zeros(self.limbs[:, 0].shape), np.zeros_like(self.limbs[:, 0])
        for limb, unit in enumerate(self._units[:-1]):
            count = self.limbs[:, limb] + carries
            carries = (count + 2 ** (LIMB_BITS - 1)) >> LIMB_BITS
            sums += (count - (carries << LIMB_BITS)) * unit
        sums += carries * self._units[-1]
        sums, divisors, weights = sums[:, :-1], sums[:, -1:], sums[:, -1]
        if unit_length:
            divisors = divisors * np.sqrt(lane_sum(np.square(sums / divisors)))[:, None]
        centers = np.where(np.abs(divisors) > 0, sums / divisors, previous)
        shifts = lane_sum(np.square(centers - previous))
        summary, self._changed = summation.summarize(self._changed, shifts, weights), 0
        return Means(centers, lambda: summary)


group_sums = GroupSums


def running_means(
    X: Array,
    weights: np.ndarray | None,
    labels: np.ndarray,
    previous: np.ndarray,
    counts: np.ndarray,
    grid: Grid,
    overwrite: bool = False,
) -> RunningMeans:
    return summation.running_means(np, GroupSums, X, weights, labels, previous, counts, grid)


def greedy_seeds(
    X: Array, weights: np.ndarray | None, first: int, uniforms: np.ndarray
) -> np.ndarray:
    require_small(len(X), len(uniforms) + 1, passes=X.shape[1])  # as the fit to come will
    X, factors, seeds = as_float64(X), 1.0 if weights is None else weights, [first]
    closest = reduced(X[seeds], X, 2)[0]
    for draws in uniforms:
        scale = summation.potential_scale(float((factors * closest).max()), len(X))
        running = (factors * closest * scale).astype(np.int64).cumsum()
        targets = np.minimum((draws * running[-1]).astype(np.int64), running[-1] - 1)
        trials = running.searchsorted(targets, side="right")
        outcomes = np.minimum(reduced(X[trials], X, 2), closest)
        best = (factors * outcomes * scale).astype(np.int64).sum(axis=1).argmin()
        seeds.append(trials[best])
        closest = outcomes[best]
    return np.array(seeds, np.int32)
