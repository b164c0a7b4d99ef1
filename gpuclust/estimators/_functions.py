"""scikit-learn's functions for k-means, its seeds and DBSCAN."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuclust.algorithms.kmeans.lloyd import checked_grid, weight_spread
from gpuclust.algorithms.kmeans.seeding import MOST_TRIALS, greedy_rows
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.kmeans import require_room_for_centers
from gpuclust.estimators._dbscan import DBSCAN
from gpuclust.estimators._kmeans import KMeans
from gpuclust.execution import effort
from gpuclust.execution.datasets import Dataset
from gpuclust.execution.job import running
from gpuclust.inputs.arrays import read_matrix, result_dtype
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import InputError, check_enough_rows, check_flag, check_integer
from gpuclust.inputs.weights import point_weights


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **parameters: Any,
) -> tuple[Any, ...]:
    """Fit `KMeans` with any of its `parameters`, and return centres, labels and inertia.

    With `return_n_iter`, the number of iterations follows.

    Examples
    --------
    >>> k_means([[0], [1], [10], [11]], 2, random_state=0)[2]
    1.0
    """
    count = 3 + check_flag("return_n_iter", return_n_iter)
    model = KMeans(n_clusters, **parameters).fit(X, sample_weight=sample_weight)
    return (model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_)[:count]


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    device: str = "auto",
) -> tuple[Array, Array]:
    """Choose rows as starting centres by greedy k-means++, with scikit-learn's draws.

    Takes O(n_samples * n_clusters * n_features * n_local_trials) time, with `X` on the device.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), default=None
    x_squared_norms : ignored
        Distances come from coordinate differences.
    random_state : int, RandomState or None, default=None
    n_local_trials : int, default=None
        Each seed is the best of this many draws, at most 32. None means 2 + log(n_clusters).
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".

    Returns
    -------
    centers : array of shape (n_clusters, n_features)
        float32 if `X` is, and else float64.
    indices : int64 array of shape (n_clusters,)
        Their rows in `X`.

    Examples
    --------
    >>> kmeans_plusplus([[0], [1], [10], [11]], 2, random_state=0)[1]
    array([2, 1])
    """
    k, matrix = check_integer("n_clusters", n_clusters, 1), read_matrix(X, sparse=True)
    check_enough_rows(len(matrix), k)
    if (
        n_local_trials is not None
        and check_integer("n_local_trials", n_local_trials, 1) > MOST_TRIALS
    ):
        raise InputError(f"n_local_trials must be at most {MOST_TRIALS}, got {n_local_trials}.")
    with running(device, effort.seeding(matrix, k), matrix) as job:
        backend = job.backend
        require_room_for_centers(backend, matrix, k)
        blocks = Dataset(matrix, Metric(), sample_weight, point_weights).load(backend)
        spread = blocks.block.spread(backend, variance=False)
        checked_grid(spread, blocks.points.dtype, weight_spread(backend, blocks.weights))
        rows = greedy_rows(blocks, k, check_random_state(random_state), n_local_trials)
        centers = blocks.points_at(rows).astype(result_dtype(matrix), copy=False)
        return job.give(centers), job.give(rows.astype(np.int64))


def dbscan(
    X: Any,
    eps: float = 0.5,
    *,
    metric: Any = "minkowski",
    sample_weight: Any = None,
    **parameters: Any,
) -> tuple[Array, Array]:
    """Fit `DBSCAN` with any of its `parameters`, and return the core rows and the labels.

    Examples
    --------
    >>> dbscan([[0], [1], [5]], 1.5, min_samples=2)
    (array([0, 1]), array([ 0,  0, -1]))
    """
    model = DBSCAN(eps, metric=metric, **parameters).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
