"""The sparse table of classes by clusters, and every external measure as a function of it."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpuclust import progress
from gpuclust.backend.counting import count_labels
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.device import Memory

AVERAGES: dict[str, Callable[[float, float], float]] = {
    "min": min,
    "geometric": lambda a, b: math.sqrt(a * b),
    "arithmetic": lambda a, b: (a + b) / 2,
    "max": max,
}
_EPSILON = float(np.finfo(np.float64).eps)


class PairCounts(NamedTuple):
    """Unordered pairs of rows, as Python integers, by where they are together."""

    both: int
    """True positives: in one class and in one cluster."""
    cluster_only: int
    """False positives."""
    class_only: int
    """False negatives."""
    neither: int
    """True negatives."""


class Contingency:
    """The non-empty cells. Classes and clusters are renumbered in order, so that none is empty."""

    def __init__(self, classes: np.ndarray, clusters: np.ndarray, counts: np.ndarray) -> None:
        self.classes = np.unique(classes, return_inverse=True)[1]
        self.clusters = np.unique(clusters, return_inverse=True)[1]
        self.counts = counts.astype(np.int64)
        self.class_sizes = np.bincount(self.classes, counts).astype(np.int64)
        self.cluster_sizes = np.bincount(self.clusters, counts).astype(np.int64)
        self.shape = len(self.class_sizes), len(self.cluster_sizes)
        self.n = int(self.counts.sum())

    @cached_property
    def pairs(self) -> PairCounts:
        """Squares of counts fit 64 bits below 3e9 rows; their products need Python's integers."""
        both, in_cluster, in_class = (
            int(sizes @ (sizes - 1)) // 2
            for sizes in (self.counts, self.cluster_sizes, self.class_sizes)
        )
        neither = math.comb(self.n, 2) - in_cluster - in_class + both
        return PairCounts(both, in_cluster - both, in_class - both, neither)

    def rand(self) -> float:
        return _share(self.pairs.both + self.pairs.neither, sum(self.pairs))

    def adjusted_rand(self) -> float:
        tp, fp, fn, tn = self.pairs
        return _share(2 * (tp * tn - fp * fn), (tp + fn) * (fn + tn) + (tp + fp) * (fp + tn))

    def jaccard(self) -> float:
        return _share(self.pairs.both, sum(self.pairs[:3]))

    def fowlkes_mallows(self) -> float:
        tp, fp, fn, _ = self.pairs
        return math.sqrt(tp * tp / ((tp + fp) * (tp + fn))) if tp else 0.0

    def purity(self) -> float:
        return _share(int(self.counts[self._majorities].sum()), self.n)

    def f_measure(self) -> float:
        cells = self._majorities
        sizes = self.cluster_sizes + self.class_sizes[self.classes[cells]]
        return _share(float((2 * self.counts[cells] / sizes).sum()), len(cells))

    def maximum_matching(self) -> float:
        if self.n == 0:
            return 1.0
        # Imported here so that the other scores never wait for Numba.
        from gpuclust.algorithms.matching import heaviest_matching

        table = sparse.csr_array((self.counts, (self.classes, self.clusters)))
        # The side with fewer groups enters, so that most searches soon end at a free partner.
        return (
            heaviest_matching(table if self.shape[0] <= self.shape[1] else table.T.tocsr()) / self.n
        )

    def class_entropy_in_clusters(self) -> float:
        return self._mean_log(self.cluster_sizes[self.clusters] / self.counts)

    def cluster_entropy_in_classes(self) -> float:
        return self._mean_log(self.class_sizes[self.classes] / self.counts)

    def variation_of_information(self) -> float:
        return self.class_entropy_in_clusters() + self.cluster_entropy_in_classes()

    def mutual_info(self) -> float:
        if min(self.shape) <= 1:
            return 0.0
        chance = self.class_sizes[self.classes] * (self.cluster_sizes[self.clusters] / self.n)
        return max(self._mean_log(self.counts / chance), 0.0)

    def normalized_mutual_info(self, average: str = "arithmetic") -> float:
        if self._is_one_to_one():
            return 1.0
        shared = self.mutual_info()
        return min(shared / AVERAGES[average](*self._entropies), 1.0) if shared else 0.0

    def adjusted_mutual_info(self, average: str = "arithmetic") -> float:
        if self._is_one_to_one():
            return 1.0
        # Against one group, or against single rows, every shuffle shares the same information.
        if min(self.shape) == 1 or max(self.shape) == self.n:
            return 0.0
        chance = _expected_mutual_info(self.class_sizes, self.cluster_sizes)
        room = max(AVERAGES[average](*self._entropies) - chance, _EPSILON)
        return (self.mutual_info() - chance) / room

    def homogeneity(self) -> float:
        return self._explained(self.class_entropy_in_clusters(), self._entropies[0])

    def completeness(self) -> float:
        return self._explained(self.cluster_entropy_in_classes(), self._entropies[1])

    def v_measure(self, beta: float = 1.0) -> float:
        h, c = self.homogeneity(), self.completeness()
        return (1 + beta) * h * c / (beta * h + c) if beta * h + c else 0.0

    @cached_property
    def _majorities(self) -> np.ndarray:
        """Each cluster's fullest cell. A tie goes to the smaller class, whatever its name."""
        order = np.lexsort((self.class_sizes[self.classes], -self.counts, self.clusters))
        return order[self.clusters[order].searchsorted(np.arange(self.shape[1]))]

    @cached_property
    def _entropies(self) -> tuple[float, float]:
        return (
            self._mean_log(self.n / self.class_sizes[self.classes]),
            self._mean_log(self.n / self.cluster_sizes[self.clusters]),
        )

    def _is_one_to_one(self) -> bool:
        return len(self.counts) == self.shape[0] == self.shape[1]

    def _mean_log(self, of_cells: np.ndarray) -> float:
        return float((self.counts * np.log(of_cells)).sum()) / max(self.n, 1)

    @staticmethod
    def _explained(left: float, entropy: float) -> float:
        return max(1 - left / entropy, 0.0) if entropy else 1.0


def count_cells(
    backend: Memory, classes: Array, class_span: int, clusters: Array, cluster_span: int
) -> Contingency:
    """Count two vectors of codes, each below its span. Only the table leaves the device."""
    xp = backend.xp
    keys = classes * cluster_span
    keys += clusters
    if 0 < class_span * cluster_span <= len(keys):
        counts = count_labels(xp, keys, class_span * cluster_span)
        cells = xp.flatnonzero(counts)
        counts = counts[cells]
    else:
        cells, counts = xp.unique(keys, return_counts=True)
    rows, columns = np.divmod(backend.to_host(cells), max(cluster_span, 1))
    return Contingency(rows, columns, backend.to_host(counts))


def _share(part: float, whole: float) -> float:
    """With nothing to compare, the labellings agree."""
    return part / whole if whole else 1.0


def _expected_mutual_info(class_sizes: np.ndarray, cluster_sizes: np.ndarray) -> float:
    """Return the mean over all shuffles (Vinh, Epps and Bailey 2010).

    A cell's count is hypergeometric, and depends only on its margins, of which at most sqrt(2 n)
    differ. By Bernstein's inequality, counts outside the window taken have a chance below e**-40.
    """
    n, total = int(class_sizes.sum()), 0.0
    margins = (np.unique(sizes, return_counts=True) for sizes in (class_sizes, cluster_sizes))
    (few, few_repeats), (many, many_repeats) = sorted(margins, key=lambda pair: len(pair[0]))
    for i, _ in progress.slices("expected information", len(few), 1):
        a = float(few[i])
        mean = a * many / n
        reach = 9 * np.sqrt(mean) + 27
        low = np.maximum(np.floor(mean - reach), np.maximum(a + many - n, 0))
        high = np.minimum(np.ceil(mean + reach), np.minimum(a, many))
        # Windows of about one width are taken together.
        octaves = np.frexp(high - low)[1]
        for octave in np.unique(octaves):
            part = octaves == octave
            terms = _expected_terms(n, a, many[part, None], low[part, None], high[part, None])
            total += few_repeats[i] * (many_repeats[part] @ terms)
    return float(total) / n


def _expected_terms(
    n: int, a: float, b: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the mean of count * log(count n / (a b)) over each window of counts.

    Probabilities come from the ratios of neighbours: log-factorials of 1e8 would cancel.
    """
    counts = low + np.arange(int((high - low).max()) + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.log((a - counts + 1) * (b - counts + 1) / (counts * (n - a - b + counts)))
    steps[:, 0] = 0
    logs = np.where(counts <= high, steps, -np.inf).cumsum(axis=1)
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    terms = counts * np.log(np.maximum(counts, 1) * n / (a * b))
    return (weights * terms).sum(axis=1) / weights.sum(axis=1)
