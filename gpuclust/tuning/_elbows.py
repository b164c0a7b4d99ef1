"""Where the SSE bends, how far to look for that, and whether clusters are behind it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import ward
from scipy.spatial.distance import squareform

from gpuclust.backend.batches import values_per_row
from gpuclust.backend.interface import Array
from gpuclust.inputs.arrays import read_matrix, to_host
from gpuclust.metrics._space import sample_of
from gpuclust.tuning._rounding import column_steps
from gpuclust.tuning._silhouettes import sample_rows

AHEAD = 3
"""A bend compares the step into k with so many steps after it."""
FIRST_RANGE = 15
WIDEST_RANGE = 100
_LUCK = 0.01
"""The share of the SSE by which one start of k-means may beat another."""
_PROMISING = 2.0
"""The bend in Ward's tree from which k-means is tried there."""
_WARD_ROWS = 10 * WIDEST_RANGE
_VALLEY_ROWS = 50_000
_VALLEY_VALUES = 2**22
_WINDOW = 0.2
"""Rows count as near a place within this share of the distance between two centres."""


def bend(sse: Mapping[int, float], k: int) -> float:
    """Return how many times faster the SSE falls into `k` than after it, on logarithmic axes.

    Without clusters the SSE is a power of k, a straight line on those axes. The slopes run to the
    nearest known values at or beyond k - 1 and k + `AHEAD`, or to the last one.
    """
    if k in (1, max(sse)):
        return math.nan
    before = max(count for count in sse if count < k)
    after = min((count for count in sse if count >= k + AHEAD), default=max(sse))
    high, middle, low = np.log(np.maximum([sse[before], sse[k], sse[after]], sse[1] * 1e-12 or 1))
    into = (high - middle) / math.log(k / before)
    return float(into * math.log(after / k) / (max(middle - low, 0) + _LUCK))


def counts_to_try(X: Any, metric: str, most: int = FIRST_RANGE) -> list[int]:
    """Return 1 to `most`, and the counts around a later bend of the SSE if there is one.

    Ward's tree of a sample gives an SSE for every k up to `WIDEST_RANGE` at once.
    """
    matrix = read_matrix(X, sparse=True)
    counts = set(range(1, min(most, len(matrix)) + 1))
    if later := range(max(most, 2), min(WIDEST_RANGE, len(matrix) // 3) + 1):
        points, _ = _sample(matrix, [], _WARD_ROWS, metric)
        squared = _squared_distances(points, points)
        if np.isfinite(squared).all():  # otherwise k-means names the fault
            merges = ward(np.sqrt(squareform(squared, checks=False)))[:, 2] ** 2 / 2
            sse = dict(enumerate(merges.cumsum()[::-1][: WIDEST_RANGE + AHEAD], 1))
            sharpest, k = max((bend(sse, k), k) for k in later)
            if sharpest >= _PROMISING:
                counts |= set(range(k - 2, k + AHEAD + 1))
    return sorted(counts)


def valley_depth(X: Any, labels: Array, metric: str) -> float:
    """Return by how many standard errors fewer rows lie between clusters than at their centres.

    k-means cuts any cloud into cells, and a long or skewed one has an elbow too. But between two
    places in one cloud, the density is no lower than at both. So each cluster is paired with the
    nearest, and their rows are projected on the line through the centres. The counts at the middle
    and at the sparser centre are summed over the pairs.
    """
    matrix = read_matrix(X, sparse=True)
    size = min(max(_VALLEY_VALUES // max(values_per_row(matrix), 1), _WARD_ROWS), _VALLEY_ROWS)
    points, (labels,) = _sample(matrix, [labels], size, metric)
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rows = np.arange(len(labels))
    centers = sparse.csr_array((1 / sizes[labels], (labels, rows))) @ points
    squared = _squared_distances(points, centers)
    # A row pulls its own centre towards itself, which in wide data would open a gap.
    squared[rows, labels] *= (sizes / np.maximum(sizes - 1, 1))[labels] ** 2
    nearest = (_squared_distances(centers, centers) + np.diag(sizes * np.inf)).argmin(axis=1)
    middle = ends = 0
    for a, b in {(min(pair), max(pair)) for pair in enumerate(nearest)}:
        sides = [squared[labels == label, a] - squared[labels == label, b] for label in (a, b)]
        along, first, last = np.concatenate(sides), sides[0].mean(), sides[1].mean()
        places = np.array([[first], [last], [(first + last) / 2]])
        counts = (abs(along - places) < _WINDOW * (last - first)).sum(axis=1)
        ends, middle = ends + min(counts[:2]), middle + counts[2]
    return float((ends - middle) / math.sqrt(ends + middle or 1))


def _sample(
    matrix: Array, labellings: list[Array], size: int, metric: str
) -> tuple[Any, list[np.ndarray]]:
    """Return rows on the host as k-means compares them, and their labels.

    Rounded values are spread evenly over their step, which closes the gaps between them.
    """
    rows, labellings = sample_of(matrix, labellings, sample_rows(len(matrix), size), metric)
    points = to_host(rows).astype(np.float64)
    with np.errstate(all="ignore"):
        if sparse.issparse(points):
            points = sparse.csr_array(points)
        if metric == "cosine":
            norms = np.sqrt((points * points).sum(axis=1))
            points = sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ points
        elif not sparse.issparse(points):
            steps = column_steps(points[sample_rows(len(points), _WARD_ROWS)])
            points += steps * np.random.default_rng(0).random(points.shape) - points.mean(axis=0)
    return points, [to_host(labels) for labels in labellings]


def _squared_distances(X: Any, Y: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        products = X @ Y.T
        products = products.toarray() if sparse.issparse(products) else products
        return np.maximum((X * X).sum(axis=1)[:, None] - 2 * products + (Y * Y).sum(axis=1), 0)
