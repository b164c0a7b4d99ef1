"""The whole of AutoCluster: choose the method by the rows' dimension, and label every row."""

from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.auto import communities, valleys
from gpuclust.algorithms.auto.counts import with_coarser, with_count
from gpuclust.algorithms.auto.levels import AutoMetric, Levels
from gpuclust.algorithms.community.votes import vote
from gpuclust.algorithms.distances.groups import group_means
from gpuclust.algorithms.search.graph import neighbor_graph, related
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.norms import Form

VOTERS = 5
"""The fitted rows that label a new one. The farthest of them tells whether it is an outlier."""
FEWEST_ROWS = 4
SURVEYED = 10_000
"""The most rows in which valleys are sought. More only show shallower ones, and more of chance."""
LOW_DIMENSION = 3.5
_OUTLYING = 3.0


class Fit(NamedTuple):
    """The levels, and on the host what tells outliers, as reduced distances.

    A row is an outlier if its `isolation` exceeds the `reaches` of its cluster in the chosen level.
    """

    levels: Levels
    isolation: np.ndarray
    reaches: np.ndarray


def auto_cluster(
    backend: Backend,
    metric: AutoMetric,
    points: Array,
    count: int | None,
    rng: np.random.RandomState,
) -> Fit:
    """Cluster points under the Euclidean norm, into `count` clusters if that is given."""
    n = len(points)
    is_table = metric.form != Form.HALF and metric.is_euclidean(points)
    levels: Levels | None = None
    neighbors: Neighbors | None = None
    if n < FEWEST_ROWS:
        levels = Levels([np.zeros(n, np.int64)], 0, "valleys", False, "so few rows show nothing")
    elif is_table:
        levels, neighbors = _survey(backend, points, count, rng)
    if neighbors is None:
        neighbors = neighbor_graph(backend, metric, points, min(n, communities.LISTED)).neighbors
    if levels is None:
        levels = communities.communities(backend, metric, points, neighbors, count, rng)
    if count is not None:
        levels = with_count(backend, points, neighbors, levels, count, rng)
    levels = with_coarser(backend, points, levels)
    isolation = backend.to_host(neighbors.reduced[:, min(VOTERS, n - 1)])
    spacing = float(np.sqrt(np.median(isolation)))
    if (
        levels.reliable
        and is_table
        and not _outlasts_rounding(backend, metric, points, spacing, rng)
    ):
        reason = "only the steps between whole or rounded values part them"
        levels = levels._replace(reliable=False, reason=reason)
    return Fit(
        levels, isolation, _reaches(backend, points, levels.labels[levels.chosen], isolation)
    )


def assign(
    backend: Backend,
    points: Array,
    found: Neighbors,
    levels: Array,
    chosen: int,
    reaches: Array,
    level: int,
) -> Array:
    """Label queries by the votes of the fitted `points` that were `found` near them."""
    xp, voters = backend.xp, related(backend, points, found)
    outlying = found.reduced[:, -1] > reaches[vote(xp, voters, levels[chosen])]
    return xp.where(outlying & (found.reduced[:, 0] > 0), -1, vote(xp, voters, levels[level]))


def _survey(
    backend: Backend, points: Array, count: int | None, rng: np.random.RandomState
) -> tuple[Levels | None, Neighbors | None]:
    """Return the valleys if rows lie in few dimensions, and all rows' neighbours if it met them."""
    n, width = points.shape
    surveyed = np.sort(rng.permutation(n)[:SURVEYED])
    sample = points[backend.asarray(surveyed)]
    index, k = backend.search.build_index(sample, 2), min(len(sample), valleys.LISTED)
    found = own = backend.search.nearest(index, None, k)
    rows, distances = backend.to_host(found.rows), np.sqrt(backend.to_host(found.reduced))
    # Piles of copies are infinitely dense, so they are spread over the step between values.
    lowest, piled = rows[:, 0], distances[:, 1] == 0
    if piled.any():
        values = backend.to_host(sample)
        spread = backend.asarray(values + piled[:, None] * _rounding_errors(values, rng))
        found = backend.search.nearest(backend.search.build_index(spread, 2), None, k)
        rows, distances = backend.to_host(found.rows), np.sqrt(backend.to_host(found.reduced))
    levels = None
    if min(width, valleys.dimension(distances)) < LOW_DIMENSION:
        levels = valleys.valleys(rows, distances, lowest, width, count)
    if n == len(sample):
        return levels, own
    if levels is None:
        return None, None
    voters = backend.search.nearest(index, points, VOTERS + 1)
    voted = [vote(backend.xp, voters, backend.asarray(each)) for each in levels.labels]
    return levels.of_rows([backend.to_host(each) for each in voted]), voters


def _steps(values: np.ndarray) -> np.ndarray:
    """Return the least step between the values of each column, or 0 if they are all equal."""
    gaps = np.diff(np.sort(values.astype(np.float64), axis=0), axis=0)
    steps = np.where(gaps > 0, gaps, np.inf).min(axis=0)
    return np.where(steps < np.inf, steps, 0)


def _rounding_errors(values: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    return rng.uniform(-0.5, 0.5, values.shape) * _steps(values)


def _outlasts_rounding(
    backend: Backend, metric: AutoMetric, points: Array, spacing: float, rng: np.random.RandomState
) -> bool:
    """Tell whether reliable clusters remain once values are smeared over their steps.

    Steps well below the usual `spacing` of neighbours cannot have made a gap.
    """
    values = backend.to_host(points[backend.asarray(rng.permutation(len(points))[:SURVEYED])])
    if _steps(values).max() < spacing / 3:
        return True
    smooth = backend.asarray(values + _rounding_errors(values, rng))
    levels, neighbors = _survey(backend, smooth, None, rng)
    assert neighbors is not None
    return (
        levels or communities.communities(backend, metric, smooth, neighbors, None, rng)
    ).reliable


def _reaches(backend: Backend, points: Array, labels: np.ndarray, isolation: np.ndarray) -> Array:
    """Return the isolation beyond which a row is an outlier of each cluster.

    That takes `_OUTLYING` times the distance that nine in ten members keep from their neighbours,
    and more than the cluster's median radius, which spares the thin tails of large clusters.
    """
    sizes, groups = np.bincount(labels), backend.asarray(labels, np.int32)
    centers = group_means(backend, points, groups, len(sizes))
    radii = backend.to_host(backend.kmeans.own_distances(points, centers, groups))

    def quantiles(values: np.ndarray, share: float) -> np.ndarray:
        places = np.cumsum(sizes) - sizes + ((sizes - 1) * share).astype(np.int64)
        return values[np.lexsort((values, labels))[places]]

    usual = np.median(isolation)
    spaced = _OUTLYING**2 * np.maximum(quantiles(isolation, 0.9), usual)
    return np.where(spaced > 0, np.maximum(spaced, quantiles(radii, 0.5)), np.inf)
