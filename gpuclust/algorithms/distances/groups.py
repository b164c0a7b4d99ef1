"""Each point's distances to groups of points, for many groupings from one pass over the pairs.

Points are sorted so that those which agree in every grouping form a segment. The back end sums
each point's distances to each segment, and those sums are added by group, once for each grouping.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.kmeans.lloyd import weight_spread
from gpuclust.backend import summation
from gpuclust.backend.batches import pair_slices
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.distances import Band, SegmentDistances
from gpuclust.backend.sparse.kmeans import require_room_for_centers


class Grouping(NamedTuple):
    """Each point's int32 group, or -1 to leave it out, and on the host the sizes, all positive."""

    groups: Array
    sizes: np.ndarray


class GroupDistances(NamedTuple):
    """For each point of one grouping, float64. Points that are left out hold zeros."""

    own: Array
    """The sum of the distances to its own group."""
    others: Array
    """The sum of the distances to all other groups."""
    nearest_mean: Array
    """The least mean distance to another group; infinite if there is none."""
    farthest_own: Array | None = None
    nearest_other: Array | None = None


def group_distances(
    backend: Backend,
    arrange: Callable[[Array], SegmentDistances],
    groupings: Sequence[Grouping],
    extremes: bool = False,
    sample: Array | None = None,
) -> list[GroupDistances]:
    """Measure all groupings together. `arrange` prepares the points in a given order.

    Takes one pass over the pairs, plus O(points x segments) for each grouping. With a `sample`
    of points, only those are measured, against all, and the others hold zeros.
    """
    xp = backend.xp
    groups = xp.stack([grouping.groups for grouping in groupings])
    results = [_zeros(backend, groups.shape[1], extremes) for _ in groupings]
    order = xp.lexsort(groups)
    order = order[(groups >= 0).any(axis=0)[order]]
    if len(order) == 0:
        return results
    n = len(order)
    # Points that follow the last segment are the only ones that bands cover.
    order = order if sample is None else xp.concatenate([order, sample])
    distances = arrange(order)
    groups = groups.take(order, axis=1)
    differing = groups[:, 1:n] != groups[:, : n - 1]
    changes = backend.to_host(xp.flatnonzero(differing.any(axis=0))) + 1
    starts = np.union1d(changes, np.arange(0, n, distances.stride))
    of_segments = backend.to_host(groups.take(backend.asarray(starts), axis=1))
    folds = [_Fold(backend, own, g.sizes) for own, g in zip(of_segments, groupings, strict=True)]
    for band in distances.bands(np.append(starts, n), extremes):
        rows = slice(band.start, band.stop)
        for fold, of_rows, result in zip(folds, groups, results, strict=True):
            if len(fold.sizes):
                _store(backend, result, order[rows], of_rows[rows], fold(band, of_rows[rows]))
    return results


def cosine_group_distances(backend: Backend, units: Array, grouping: Grouping) -> GroupDistances:
    """Measure unit rows in O(points x groups).

    Their distance is half a squared one, and the squared distances from a point to a group add up
    to the group's size times that to its mean, plus the group's own scatter. Nothing cancels.
    A sparse zero row is measured at 1 from itself, which the caller takes out of `own`.
    """
    xp, k = backend.xp, len(grouping.sizes)
    result = _zeros(backend, len(units), extremes=False)
    if k == 0:
        return result
    rows = xp.flatnonzero(grouping.groups >= 0)
    points, groups = without_left_out(units, grouping)
    centers = group_means(backend, points, groups, k)
    scatter = group_means(
        backend, backend.kmeans.own_distances(points, centers, groups)[:, None], groups, k
    )
    sizes = backend.asarray(grouping.sizes, np.float64)[:, None]
    for start, stop in pair_slices(backend, "summing distances", len(rows), centers):
        sums = (backend.distances.reduced(centers, points[start:stop], 2.0) + scatter) * (sizes / 2)
        part = groups[start:stop]
        _store(backend, result, rows[start:stop], part, _from_sums(backend, sums, sizes, part))
    return result


def without_left_out(X: Array, grouping: Grouping) -> tuple[Array, Array]:
    """Return the rows that have a group, and their groups."""
    if grouping.sizes.sum() == len(X):
        return X, grouping.groups
    kept = grouping.groups >= 0
    return X[kept], grouping.groups[kept]


def group_means(
    backend: Backend, X: Array, groups: Array, n_groups: int, weights: Array | None = None
) -> Array:
    """Return the float64 mean of each group's rows, from exact sums. No group may be -1."""
    require_room_for_centers(backend, X, n_groups)
    of_weights = weight_spread(backend, weights)
    grid = summation.grid_for(backend.arrays.spread(X, variance=False), X.dtype, of_weights)
    sums = backend.kmeans.group_sums(X, weights, n_groups, grid)
    sums.regroup(groups)
    return sums.means(backend.xp.zeros((n_groups, X.shape[1]), np.float64), False).centers


class _Fold:
    """Turns a band of distances to segments into one grouping's `GroupDistances`."""

    def __init__(self, backend: Backend, of_segments: np.ndarray, sizes: np.ndarray) -> None:
        self._backend = backend
        self.sizes = backend.asarray(sizes, np.float64)[:, None]
        self._of_segments = backend.asarray(of_segments)[:, None]
        self._members = np.argsort(of_segments, kind="stable")[np.count_nonzero(of_segments < 0) :]
        self._bounds = of_segments[self._members].searchsorted(np.arange(len(sizes) + 1))

    def __call__(self, band: Band, of_rows: Array) -> GroupDistances:
        backend, xp = self._backend, self._backend.xp
        sums = backend.distances.sum_segments(band.sums, self._members, self._bounds)
        found = _from_sums(backend, sums, self.sizes, of_rows)
        if band.most is None:
            return found
        own = self._of_segments == of_rows
        return found._replace(
            farthest_own=xp.where(own, band.most, 0.0).max(axis=0),
            nearest_other=xp.where(own | (self._of_segments < 0), np.inf, band.least).min(axis=0),
        )


def _from_sums(backend: Backend, sums: Array, sizes: Array, of_rows: Array) -> GroupDistances:
    """Read sums of shape (group, row), which are overwritten."""
    xp = backend.xp
    place = xp.maximum(of_rows, 0), xp.arange(len(of_rows))
    own = sums[place]
    sums[place] = 0.0
    others = sums.sum(axis=0)
    sums /= sizes
    sums[place] = np.inf
    return GroupDistances(own, others, sums.min(axis=0))


def _zeros(backend: Backend, n: int, extremes: bool) -> GroupDistances:
    return GroupDistances(*backend.xp.zeros((5 if extremes else 3, n), np.float64))


def _store(
    backend: Backend, result: GroupDistances, rows: Array, groups: Array, found: GroupDistances
) -> None:
    for field, values in zip(result, found, strict=True):
        if field is not None:
            field[rows] = backend.xp.where(groups >= 0, values, 0.0)
