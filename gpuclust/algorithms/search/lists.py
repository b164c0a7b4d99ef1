"""Each query's list of neighbours, as the rows of a sparse graph hold it."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust.algorithms.blocks import Block, LocalBlocks
from gpuclust.algorithms.search.nearest import SearchMetric
from gpuclust.algorithms.search.pairs import PairList, PairSearch
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Pairs

COPIES = 3
"""`radius_lists` needs this many times the memory of its pairs, to mirror and reorder them."""


class NeighborLists(NamedTuple):
    """Query i has the int64 `rows`, at the float64 `distances`, from `bounds[i]` on."""

    bounds: Array
    rows: Array
    distances: Array


def without_self(backend: Backend, distances: Array, rows: Array) -> tuple[Array, Array]:
    """Drop each point from its own nearest. Where its copies crowd it out, drop the last."""
    xp = np if isinstance(rows, np.ndarray) else backend.xp
    is_self = rows == xp.arange(len(rows))[:, None]
    later = xp.cumsum(is_self[:, :-1], axis=1, dtype=np.int32) > 0
    return (
        xp.where(later, distances[:, 1:], distances[:, :-1]),
        xp.where(later, rows[:, 1:], rows[:, :-1]),
    )


def radius_lists(
    points: LocalBlocks,
    queries: LocalBlocks,
    metric: SearchMetric,
    limits: np.ndarray,
    most: int,
    symmetric: bool,
    others_only: bool,
    nearest_first: bool,
) -> NeighborLists:
    """List on the host the points within one reduced limit, or within one for each query.

    `symmetric` says that the queries are the points, and that half of their pairs tell the rest.
    With `others_only` no query lists the point of its own number. Lists ascend by row, unless
    `nearest_first`. More than `most` pairs raise `TooManyPairsError`.
    """
    n, widest = queries.n_rows, float(limits.max())
    if limits.min() < widest:
        found = _WithinLimits(points, queries, metric, widest, limits=limits).all_pairs(most)
    else:
        found = PairSearch(points, queries, metric, widest, symmetric).all_pairs(most)
        found = _mirrored(found, n) if symmetric else found
    if others_only:
        found = _chosen(found, found.i != found.j)
    if nearest_first:
        found = _chosen(found, np.lexsort([found.distance, found.i]))
    return NeighborLists(found.i.searchsorted(np.arange(n + 1)), found.j, found.distance)


@dataclass
class _WithinLimits(PairSearch):
    """Keeps the pairs within their own query's limit, before a root can round them across it."""

    _: KW_ONLY
    limits: np.ndarray

    def _list(self, asked: Block, capacity: int) -> Pairs:
        found = super()._list(asked, capacity)
        within = found.reduced <= self.limits[found.first]
        return Pairs(*(each[within] for each in found))


def _mirrored(half: PairList, n: int) -> PairList:
    """Return ascending pairs with i < j together with their mirrors and the diagonal, ascending."""
    own = np.arange(n)
    distances = np.concatenate([half.distance, np.zeros(n), half.distance])
    ends = (half.j, own, half.i), (half.i, own, half.j)
    places = tuple(np.concatenate(each, dtype=np.int32) for each in ends)
    # This is a counting sort by row, which leaves the columns ascending and keeps the zeros.
    whole = csr_array((distances, places), (n, n))
    return PairList(own.repeat(np.diff(whole.indptr)), whole.indices.astype(np.int64), whole.data)


def _chosen(pairs: PairList, which: np.ndarray) -> PairList:
    return PairList(*(each[which] for each in pairs))
