"""Distances and nearest neighbours as plain functions."""

import math
from typing import Any

import numpy as np

from gpuclust.algorithms.blocks import Block
from gpuclust.algorithms.search import partitioned
from gpuclust.algorithms.search.nearest import nearest
from gpuclust.backend.batches import values_per_row
from gpuclust.backend.interface import Array, Backend
from gpuclust.execution import effort
from gpuclust.execution.datasets import Dataset, running_on
from gpuclust.execution.footprint import Footprint, of_search
from gpuclust.execution.job import running
from gpuclust.execution.results import require_host_room, result_matrix
from gpuclust.inputs.arrays import read_matrix, result_dtype, to_host
from gpuclust.inputs.graphs import require_neighbors
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Precomputed
from gpuclust.inputs.parameters import InputError, check_integer, check_width


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: str = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    device: str = "auto",
    out: np.ndarray | None = None,
    **metric_params: Any,
) -> Array:
    """Return the distance from each row of `X` to each row of `Y`.

    The device holds one batch of rows at a time, so the result may exceed its memory. Distances
    take O(n_x * n_y * n_features) time and are within 1e-7 relative of those from float64
    coordinate differences, however small. Without `Y`, a norm's matrix is symmetric to the bit.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
    Y : array-like or sparse matrix of shape (n_y, n_features), default=None
        None means `X`.
    metric : str, default="euclidean"
        Any metric of `DBSCAN`.
    n_jobs : ignored
    ensure_all_finite : bool or "allow-nan", default=True
        False lets NaN and infinity in dense input reach a function or one of the SciPy metrics
        that run only on the CPU, and "allow-nan" only NaN. Other metrics ignore it: "nan_euclidean"
        takes NaN as missing, and the rest refuse both.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".
    out : NumPy float array of shape (n_x, n_y), default=None
        Receives the result. Pass a `numpy.memmap` for a result larger than the host's memory.
    **metric_params
        For "minkowski": the power `p` and the column weights `w`. For "nan_euclidean":
        `missing_values` and `squared`.

    Returns
    -------
    array of shape (n_x, n_y)
        `out` if given. Otherwise float32 if the inputs are, else float64, and on their GPU if they
        are on one.
    """
    chosen = read_metric(metric, metric_params=metric_params).unchecked(ensure_all_finite)
    is_matrix = isinstance(chosen, Precomputed)
    left = read_matrix(X, sparse=True)
    right = left if Y is None else read_matrix(Y, "Y", sparse=True)
    check_width("X", left, len(right) if is_matrix else right.shape[1], "Y")
    shape, dtype = (len(left), len(right)), result_dtype(left, right)
    work = chosen.is_norm * effort.distance_matrix(math.prod(shape), values_per_row(left), chosen.p)
    # Rows of X stream past all of Y, which may have a float64 form beside it.
    needs, data = Footprint(fixed=16 * right.size), Dataset(left, chosen)
    with running_on(device, work, needs, data, others=(right,), streams=Y is not None) as job:
        remedy = "Pass a numpy.memmap as out, or use nearest_neighbors, which needs no matrix."
        result, destination = result_matrix(job, out, shape, dtype, remedy, left, right)

        def columns_for(rows: Array) -> Array | None:
            """None means the rows themselves, each at 0 from itself."""
            if is_matrix:
                return right  # only its length matters
            if Y is not None:
                return chosen.checked(job.backend, right, "Y", beside=rows)
            # Under "nan_euclidean" a row without values gives NaN, even with itself.
            return rows if metric == "nan_euclidean" else None

        def fill(backend: Backend, block: Block) -> None:
            rows, own = block.points, result[block.span]

            def take(down: slice, across: slice, tile: Array) -> None:
                destination.put(own[down, across], tile)

            chosen.distance_tiles(backend, rows, columns_for(rows), take)

        job.run(lambda blocks: blocks.map(fill, stage="distances"))
        return result


def nearest_neighbors(
    X: Any,
    n_neighbors: int = 5,
    *,
    queries: Any = None,
    metric: str = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    device: str = "auto",
) -> tuple[Array, Array]:
    """Return each query's exact nearest rows of `X`, nearest first, the lowest row on a tie.

    Memory grows with the input and the result, never with pairs. Time is close to linear in low
    dimension and O(n_queries * n_samples * n_features) in high dimension.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
    n_neighbors : int, default=5
    queries : array-like of shape (n_queries, n_features), default=None
        None means `X`. A row then counts as its own neighbour, as it does for `min_samples`.
    metric, p, metric_params, device
        As in `DBSCAN`.

    Returns
    -------
    distances : float64 array of shape (n_queries, n_neighbors)
        Not rounded to the input's dtype, so that they can serve as `eps`.
    indices : int64 array of shape (n_queries, n_neighbors)
    """
    chosen = read_metric(metric, p, metric_params).unchecked(True)  # NaN is for "nan_euclidean"
    asked = data = read_matrix(X, sparse=True)
    k = _check_count(n_neighbors, data)
    if queries is not None:
        asked, data = chosen.comparable(read_matrix(queries, "queries", sparse=True), data)
    check_width("queries", asked, data.shape[1], "X")

    points = Dataset(data, chosen)
    asking = points if queries is None else Dataset(asked, chosen, name="queries")
    work = effort.metric_search(chosen, len(asked), data)
    with running_on(device, work, of_search(k), points, asking) as job:
        remedy = "Ask for fewer neighbours, or fewer queries at once."
        require_host_room(job.home, len(asked) * k * 16, remedy)
        distances, rows = job.run(nearest, chosen, k)
        if chosen.is_graph(data):
            require_neighbors(to_host((distances < np.inf).sum(axis=1)), k, "n_neighbors")
        return job.give(distances), job.give(rows)


def partitioned_neighbors(
    X: Any,
    n_neighbors: int = 15,
    *,
    metric: str = "euclidean",
    metric_params: dict[str, Any] | None = None,
    device: str = "auto",
) -> tuple[Array, Array, float]:
    """Return nearly all of each row's nearest rows, for inputs too large for the exact search.

    Rows are compared only with the members of the k-means cells near them, and with their
    neighbours' neighbours: as far as a sample needs for 95% of its neighbours, up to 32 cells. The
    distances are exact, and the lists are the same on every device. Time is
    O(n_samples ** 1.5 * n_features), and memory is linear. Rows whose neighbours are too close for
    one byte a column to rank them are searched again exactly, which at worst is quadratic.

    Parameters
    ----------
    X : dense array-like of shape (n_samples, n_features)
    n_neighbors : int, default=15
        A row counts as its own neighbour.
    metric : str, default="euclidean"
        "euclidean", "sqeuclidean", "cosine" or "haversine".
    metric_params, device
        As in `DBSCAN`.

    Returns
    -------
    distances, indices : arrays of shape (n_samples, n_neighbors)
        As from `nearest_neighbors`.
    recall : float
        The share of their true neighbours that was found for a sample of 500 rows, other than
        those that chose the number of cells.
    """
    chosen, data = read_metric(metric, None, metric_params), read_matrix(X, sparse=True)
    k = _check_count(n_neighbors, data)
    if not chosen.is_euclidean(data):
        raise InputError(
            "The cells of partitioned_neighbors need dense rows under a metric such as "
            f"'euclidean' or 'cosine', got {type(X).__name__} under {metric!r}. "
            "nearest_neighbors takes every input."
        )
    with running(device, effort.partitioned_search(data), data) as job:
        require_host_room(job.home, len(data) * k * 16, "Ask for fewer neighbours.")
        backend = job.backend
        found, recall = partitioned.partitioned_neighbors(backend, chosen.checked(backend, data), k)
        distances = chosen.from_reduced(backend, found.reduced)
        return job.give(distances), job.give(found.rows.astype(np.int64)), recall


def _check_count(n_neighbors: int, X: Array) -> int:
    k = check_integer("n_neighbors", n_neighbors, 1)
    if k > len(X):
        raise InputError(f"n_neighbors must be at most the {len(X)} rows of X, got {k}.")
    return k
