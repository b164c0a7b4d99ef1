"""Nearest neighbours of all points from the k-means cells near each: a search that may miss some.

Each point is compared with the members of its nearest cells, and every pair so met is offered to
both of its ends. How many cells that takes depends on the data, so it is measured first: a sample's
exact neighbours show how far down the list of cells each is found. A second sample gives the recall
that is reported. Every step is exact and the draws are fixed, so all devices give the same lists.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.kmeans.lloyd import Lloyd
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Index, Neighbors

AIMED_RECALL = 0.965
"""On the first sample. The margin above 95% is three of its standard errors on embeddings."""
MOST_PROBES = 64

_SAMPLED_ROWS = 400
# Finding each row's cells costs as much as searching them at about this many cells per root of n.
_CELLS_PER_ROOT = 1.6
_ROWS_PER_CELL, _ITERATIONS = 32, 3


class NeighborGraph(NamedTuple):
    """Each point's nearest points, and the share of the true ones among them, itself aside."""

    neighbors: Neighbors
    recall: float


def partitioned_neighbors(backend: Backend, points: Array, k: int) -> NeighborGraph:
    """Search dense `points` under the Euclidean norm."""
    xp, search, n, rng = backend.xp, backend.search, len(points), np.random.RandomState(0)
    with progress.reporting(None):
        sample = backend.asarray(rng.choice(n, min(n, 2 * _SAMPLED_ROWS), replace=False))
        exact = _exact(backend, points, sample, k)
        centers = _centers(backend, points, rng)
        cells, half = search.build_index(centers, 2), len(sample) // 2
        most = min(len(centers), MOST_PROBES)
        count = _probes_needed(backend, points, cells, most, exact.rows[:half])
    found = search.nearest_in_cells(points, search.nearest(cells, points, count).rows, k)
    # A row whose cells hold fewer than k points is searched among all.
    if len(short := xp.flatnonzero(found.rows[:, -1] < 0)):
        found.rows[short], found.reduced[short] = _exact(backend, points, short, k)
    # By distance, so that either of two tied rows counts.
    hits = backend.to_host(found.reduced[sample[half:], 1:] <= exact.reduced[half:, -1:])
    return NeighborGraph(found, float(hits.mean()) if hits.size else 1.0)


def _exact(backend: Backend, points: Array, rows: Array, k: int) -> Neighbors:
    index = backend.search.build_index(points, 2)
    return backend.search.nearest(index, points.take(rows, axis=0), k)


def _centers(backend: Backend, points: Array, rng: np.random.RandomState) -> Array:
    """Return the centres of the cells in the points' dtype. Rough ones from a sample will do."""
    count = int(_CELLS_PER_ROOT * math.sqrt(len(points)))
    rows = rng.choice(len(points), min(len(points), _ROWS_PER_CELL * count), replace=False)
    sample = points.take(backend.asarray(rows), axis=0)
    lloyd = Lloyd(backend, sample, None, max_iter=_ITERATIONS, tol=0)
    return lloyd.run(sample[:count].astype(np.float64)).centers.astype(points.dtype)


def _probes_needed(backend: Backend, points: Array, cells: Index, most: int, lists: Array) -> int:
    """Return the fewest cells for each row that reveal enough of these exact neighbours."""
    if lists.shape[1] == 1 or len(lists) == 0:
        return 1
    # Each list begins with the row itself or a copy. Of a long one, evenly spaced places will do.
    lists = lists[:, :: -(-lists.shape[1] // 16)]
    nearest = backend.search.nearest(cells, points.take(lists.ravel(), axis=0), most).rows
    nearest = backend.to_host(nearest).reshape(*lists.shape, most)
    own, others = nearest[:, :1], nearest[:, 1:]
    met = np.logical_or.accumulate((own == others[..., :1]) | (others == own[..., :1]), axis=-1)
    return min(int(met.mean(axis=(0, 1)).searchsorted(AIMED_RECALL)) + 1, most)
