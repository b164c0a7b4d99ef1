"""Nearest neighbours of all points from the k-means cells near each: a search that may miss some.

Each point is compared with the members of its nearest cells, and every pair so met is offered to
both of its ends. The last few percent would take many more cells, and come cheaper from the
neighbours of neighbours, as in NN-descent (Dong, Charikar and Li 2011).

How much of either it takes depends on the data, so the exact neighbours of a sample decide. A
second sample gives the recall that is reported. Every step is exact and the draws are fixed, so all
devices give the same lists.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.kmeans.lloyd import Lloyd
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Index, Neighbors

AIMED_RECALL = 0.962
"""On the first sample. The margin above 95% is three of its standard errors on embeddings."""
MOST_PROBES, MOST_ROUNDS = 32, 3

# From this recall a round of links reaches the aim on embeddings, at the cost of so many probes.
_RECALL_BEFORE_LINKS, _PROBES_PER_ROUND = 0.92, 6
_LEAST_GAIN = 0.01
"""Each round gains about a third of the last."""
_MOST_LINKS = 14
"""In each direction."""
_SAMPLED_ROWS = 500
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
    probes = search.nearest(cells, points, count).rows
    found = search.nearest_in_cells(points, probes, k)
    # A row whose cells hold fewer than k points is searched among all.
    if len(short := xp.flatnonzero(found.rows[:, -1] < 0)):
        found.rows[short], found.reduced[short] = _exact(backend, points, short, k)

    def recall(part: slice) -> float:
        """By distance, so that either of two tied rows counts."""
        hits = backend.to_host(found.reduced[sample[part], 1:] <= exact.reduced[part, -1:])
        return float(hits.mean()) if hits.size else 1.0

    reached = 0.0
    for _ in range(MOST_ROUNDS):
        before, reached = reached, recall(slice(half))
        if reached >= AIMED_RECALL or reached < before + _LEAST_GAIN:
            break
        order = probes[:, 0].argsort(kind="stable").astype(np.int32)
        found = search.nearest_linked(points, found, _links(backend, found.rows), order)
    return NeighborGraph(found, recall(slice(half, None)))


def _links(backend: Backend, lists: Array) -> Array:
    """Return for each row the start of its list, and as many of the rows that list it soonest."""
    xp, n, forward = backend.xp, len(lists), lists[:, 1 : _MOST_LINKS + 1]
    targets = forward.T.ravel()
    by_target = targets.argsort(kind="stable")
    starts = xp.searchsorted(targets[by_target], xp.arange(n + 1, dtype=np.int32))
    places = starts[:-1, None] + xp.arange(_MOST_LINKS)
    sources = by_target[xp.minimum(places, len(targets) - 1)] % n
    backward = xp.where(places < starts[1:, None], sources, xp.arange(n)[:, None])
    return xp.concatenate([forward, backward.astype(np.int32)], axis=1)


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
    needed = 1 + met.mean(axis=(0, 1)).searchsorted([_RECALL_BEFORE_LINKS, AIMED_RECALL])
    with_links, alone = needed.tolist()
    return min(alone if alone <= with_links + _PROBES_PER_ROUND else with_links, most)
