"""One data set after one neighbour search: its curves, its cuts, and what is wrong with it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.density_sweep import DensitySweep
from gpuclust.backend import effort
from gpuclust.backend.counting import count_labels
from gpuclust.backend.interface import Array, Index
from gpuclust.backend.pairs import Form
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.hierarchy.reachability import Hierarchy
from gpuclust.hierarchy.stability import Stability
from gpuclust.inputs.incomplete import symmetric
from gpuclust.inputs.job import Job, running, to_host
from gpuclust.inputs.metrics import Metric, Precomputed, overflow_message
from gpuclust.inputs.parameters import InputError
from gpuclust.tuning._diagnosis import Evidence, knee
from gpuclust.tuning._silhouettes import sample_rows

_SAMPLED_ROWS = 256


class Searchable(NamedTuple):
    """The result of `metric.points`, and its index."""

    job: Job
    metric: Metric
    points: Array
    neighbors: Index


class Shares(NamedTuple):
    """A labelling in three numbers. The shares are of all rows."""

    n_clusters: int
    noise_share: float
    largest_share: float


@contextmanager
def searchable(
    matrix: Array, metric: Metric, min_samples: int, device: str
) -> Iterator[Searchable]:
    """Index the result of `read_matrix` for up to `min_samples` neighbours."""
    n = len(matrix)
    if min_samples > n:
        raise InputError(f"min_samples must be at most the {n} rows of X, got {min_samples}.")
    with running(device, effort.SPANNING_TREE * metric.work(n, matrix), matrix) as job:
        points = metric.points(job.backend, job.points(matrix))
        if isinstance(metric, Precomputed) and not isinstance(points, SparseRows):
            points = symmetric(job, points)
        points = metric.spanned(job.backend, points, min_samples)
        yield Searchable(job, metric, points, metric.index(job.backend, points))


def degrees_of_freedom(matrix: Array, metric: Metric) -> int:
    """Return the columns. A matrix of distances does not show them, and counts as a plane."""
    return 2 if isinstance(metric, Precomputed) else matrix.shape[1]


class Survey:
    """DBSCAN at every eps, for some `min_samples`. Curves are on the host, in the metric's unit."""

    def __init__(self, data: Searchable, min_samples: Sequence[int], n_features: int) -> None:
        self._data, self._n_features = data, n_features
        self._sweep = DensitySweep(data.job.backend, data.neighbors, data.points, min_samples)
        self.k_distances: dict[int, np.ndarray] = {}
        self.stability: dict[int, Stability] = {}
        for count, (first, second, reduced) in self._sweep.trees.items():
            core, heights = self._lengths(self._sweep.core[count]), self._lengths(reduced)
            if message := overflow_message(data.metric, heights):
                raise InputError(message)
            tree = Hierarchy(to_host(first), to_host(second), heights, core, None)
            self.k_distances[count], self.stability[count] = np.sort(core), Stability(tree)

    def labels(self, settings: Sequence[tuple[float, int]]) -> list[Array]:
        """Return DBSCAN's labels for each (eps, `min_samples`), on the back end."""
        return self._sweep.labels([(self._data.metric.limit(eps), m) for eps, m in settings])

    def shares(self, labels: Array) -> Shares:
        """Summarise a result of `labels`."""
        xp, n = self._data.job.backend.xp, len(labels)
        sizes = to_host(count_labels(xp, labels + 1, int(labels.max()) + 2))
        return Shares(len(sizes) - 1, int(sizes[0]) / n, int(sizes[1:].max(initial=0)) / n)

    def tidy(self, eps: float, min_samples: int) -> float:
        """Return a short positive decimal just above `eps` that is no k-distance and no merge.

        At an observed distance, the clusters would depend on how a program rounds it. Round
        numbers are avoided too, since they are the distances of round coordinates.
        """
        observed = self.k_distances[min_samples], self.stability[min_samples].heights
        if eps <= 0:
            return min((float(a[a > 0][0]) for a in observed if (a > 0).any()), default=1.0) / 2
        step = 10.0 ** (math.floor(math.log10(eps)) - 3)
        first = math.ceil(eps / step)
        for digits in range(first, first + 10):
            tidy = float(f"{digits * step:.5g}")
            around = [tidy - step / 1e5, tidy + step / 1e5]
            if digits % 10 and not any(np.ptp(a.searchsorted(around)) for a in observed):
                break
        return tidy

    def knee(self, min_samples: int) -> float:
        """Return the textbook eps: just above the knee of the k-distance curve."""
        curve = self.k_distances[min_samples]
        return self.tidy(float(curve[knee(curve)[0]]), min_samples)

    def evidence(self, eps: float, min_samples: int, shares: Shares) -> Evidence:
        """Return what the diagnosis of this setting rests on."""
        return Evidence(
            min_samples,
            self._n_features,
            self.k_distances[min_samples],
            self._typical_distance(),
            self._data.metric.form in (Form.HALF, Form.REDUCED),
            self.stability[min_samples].at(eps),
            shares.n_clusters,
            shares.noise_share,
        )

    def _typical_distance(self) -> float:
        """Return the median distance among some rows, or NaN for a graph that lacks most pairs."""
        job, metric, points, _ = self._data
        if len(points) < 2 or (isinstance(metric, Precomputed) and isinstance(points, SparseRows)):
            return math.nan
        rows = job.take(sample_rows(len(points), _SAMPLED_ROWS))
        sample = metric.against(points.take(rows, axis=0), rows)
        lengths = self._lengths(metric.between(job.backend, sample, sample))
        return float(np.median(lengths[np.triu_indices(len(lengths), 1)]))

    def _lengths(self, reduced: Array) -> np.ndarray:
        return self._data.metric.host_distances(reduced)
