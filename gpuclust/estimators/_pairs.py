"""Pairs within a radius, and deduplication, as plain functions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from gpuclust.algorithms.blocks import LocalBlocks
from gpuclust.algorithms.search import deduplication
from gpuclust.algorithms.search.deduplication import Deduplication
from gpuclust.algorithms.search.pairs import PairList, PairSearch, runs_within
from gpuclust.backend.interface import Array
from gpuclust.execution import effort
from gpuclust.execution.datasets import BlockJob, Dataset, running_on
from gpuclust.execution.footprint import of_search
from gpuclust.execution.results import most_pairs, room_for_pairs
from gpuclust.inputs.arrays import read_array, read_matrix, to_host
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric, Precomputed, Undirected
from gpuclust.inputs.parameters import InputError, RowError, check_integer, check_real, check_width

T = TypeVar("T")

# Between batches the device is given up. Setting it up again for a row, or for one of its values,
# is repaid by so many pairs.
_PAIRS_PER_ROW, _PAIRS_PER_VALUE = 16, 1 / 16


def pairs_within(
    X: Any,
    radius: float,
    Y: Any = None,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    device: str = "auto",
) -> PairList:
    """Return every pair of rows within `radius` of each other, exactly.

    Time is close to linear in the rows and pairs in low dimension, and O(n_x * n_y * n_features)
    in high dimension. Dense host rows beyond the memory budget stream through in blocks.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
        If precomputed: square distances, of which the lesser of a pair's two entries counts. With
        `Y`, the distances to the rows of `Y`. A sparse matrix has only the pairs that it stores.
    radius : float
        Inclusive, in the metric's unit. For a cosine similarity of at least s, pass 1 - s.
    Y : array-like or sparse matrix of shape (n_y, n_features), default=None
        None asks for the pairs among the rows of `X`, each once, with i < j.
    metric, p, metric_params, device
        As in `DBSCAN`.

    Returns
    -------
    i, j : int64 arrays of shape (n_pairs,)
        A row of `X`, and one of `Y` or else a later one of `X`. They are sorted by i, then by j.
    distance : float64 array of shape (n_pairs,)

    Raises
    ------
    MemoryError
        With their number, as soon as it is certain that the pairs exceed free memory.

    See Also
    --------
    pairs_within_batches : The same pairs, a batch at a time.
    deduplicate : Keeps one of each group of near rows, without listing all pairs.

    Examples
    --------
    >>> i, j, distance = pairs_within([[0], [1], [5], [1.5]], radius=1)
    >>> i, j, distance
    (array([0, 1]), array([1, 3]), array([1. , 0.5]))
    """
    sets = _Sets.read(X, Y, "Y", radius, read_metric(metric, p, metric_params), device)
    remedy = (
        "Lower the radius, or take them in batches from pairs_within_batches. To drop "
        "near-duplicates, deduplicate needs no list of pairs."
    )
    with sets.open() as job, room_for_pairs(job, remedy) as most:
        return PairList(*map(job.give, sets.search(job, PairSearch.all_pairs, most)))


def pairs_within_batches(
    X: Any,
    radius: float,
    Y: Any = None,
    metric: str = "euclidean",
    *,
    batch_size: int = 1_000_000,
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    device: str = "auto",
) -> Iterator[PairList]:
    """Yield the result of `pairs_within` in order, in memory that does not grow with the pairs.

    Parameters
    ----------
    X, radius, Y, metric, p, metric_params, device
        As in `pairs_within`. The arrays must not change until the last batch is taken.
    batch_size : int, default=1_000_000
        The most pairs in a batch. No batch is empty, and one row's pairs may lie in several.

    Yields
    ------
    i, j, distance : arrays of shape (n_pairs_in_batch,)

    Examples
    --------
    >>> [len(batch.i) for batch in pairs_within_batches([[0], [1], [2]], 5, batch_size=2)]
    [2, 1]
    """
    size = check_integer("batch_size", batch_size, 1)
    sets = _Sets.read(X, Y, "Y", radius, read_metric(metric, p, metric_params), device)
    return (
        PairList(*(each[start : start + size] for each in found))
        for found in _rounds(sets, size)
        for start in range(0, len(found.i), size)
    )


def _rounds(sets: "_Sets", size: int) -> Iterator[PairList]:
    """Yield the pairs in rounds, each from a job that ends before the caller's code runs."""
    X = sets.X.matrix
    worthwhile = int(_PAIRS_PER_ROW * len(X) + _PAIRS_PER_VALUE * X.size)
    with sets.open() as job:
        most = min(max(size, worthwhile), most_pairs(job) // 2)
        found = sets.search(job, PairSearch.in_one_pass, most)
        if found is None:
            counts = sets.search(job, PairSearch.counts)
        else:
            found = PairList(*map(job.give, found))
    if found is not None:
        yield found
        return
    for run in runs_within(counts, most):
        with sets.open() as job:
            found = sets.search(job, PairSearch.of_queries, run.start, counts[run])
            found = PairList(*map(job.give, found))
        yield found


def deduplicate(
    X: Any,
    radius: float,
    metric: str = "euclidean",
    *,
    priority: Any = None,
    against: Any = None,
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    device: str = "auto",
) -> Deduplication:
    """Choose rows to keep, no two within `radius`, such that each other row is near a kept one.

    Rows take turns, and one is kept unless a kept row lies within `radius`. So rows never chain,
    as they do in DBSCAN. Memory is O(n_samples * n_features) however many pairs there are. Time is
    at most O(n_samples * n_kept * n_features), and close to linear in low dimension.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        If precomputed, as in `pairs_within`.
    radius : float
        Inclusive, in the metric's unit. For a cosine similarity of at least s, pass 1 - s.
    metric : str or callable, default="euclidean"
        As in `DBSCAN`.
    priority : array-like of shape (n_samples,), default=None
        Rows of higher priority go first, and among equals the earlier row.
    against : array-like or sparse matrix of shape (n_others, n_features), default=None
        A second set, such as test data. Rows within `radius` of it are dropped beforehand.
    p, metric_params, device
        As in `DBSCAN`.

    Returns
    -------
    keep : bool array of shape (n_samples,)
    representative : int64 array of shape (n_samples,)
        For a kept row, itself. For a dropped row, the kept row within `radius` whose turn came
        first, or -1 if it was dropped for being near `against`.

    Examples
    --------
    >>> keep, representative = deduplicate([[0], [1], [2], [9]], radius=1)
    >>> keep, representative
    (array([ True, False,  True,  True]), array([0, 0, 2, 3]))
    """
    chosen = read_metric(metric, p, metric_params)
    radius = check_real("radius", radius, zero=True, infinite=True)
    return deduplicate_at(X, [radius], chosen, priority, against, device)[0][radius]


def deduplicate_at(
    X: Any, radii: Sequence[float], metric: Metric, priority: Any, against: Any, device: str
) -> tuple[dict[float, Deduplication], str]:
    """Return `deduplicate` for each radius, in little more time than for the largest, and where."""
    if against is not None and isinstance(metric, Precomputed):
        raise InputError(
            "against needs rows of coordinates, but the metric is 'precomputed'. Pass the points "
            "with their metric, or first take the rows near the second set out of X."
        )
    radii = sorted(radii, reverse=True)
    sets = _Sets.read(X, against, "against", radii[-1], metric, device)
    order, limits = _order_of_turns(priority, len(sets.X.matrix)), [*map(metric.limit, radii)]

    def run(blocks: LocalBlocks, others: LocalBlocks) -> list[Deduplication]:
        second = None if sets.Y is sets.X else others
        return deduplication.deduplicate(blocks, second, sets.metric, limits, order)

    with sets.open(subsets=True) as job:
        found = [Deduplication(*map(job.give, each)) for each in job.run(run)]
        return dict(zip(radii, found, strict=True)), job.backend.name


@dataclass
class _Sets:
    """The checked arguments that these functions share. Without a second set, `Y` is `X`."""

    X: Dataset
    Y: Dataset
    metric: Metric
    limit: float
    device: str

    @classmethod
    def read(cls, X: Any, Y: Any, name: str, radius: float, plain: Metric, device: str) -> "_Sets":
        limit = plain.limit(check_real("radius", radius, zero=True, infinite=True))
        metric = plain.unchecked(True).within(limit)  # NaN is for "nan_euclidean"
        left = read_matrix(X, sparse=True)
        if Y is None:
            metric = Undirected() if isinstance(metric, Precomputed) else metric
            data = Dataset(left, metric)
            return cls(data, data, metric, limit, device)
        left, right = metric.comparable(left, read_matrix(Y, name, sparse=True))
        check_width(name, right, left.shape[1], "X")
        return cls(Dataset(left, metric), Dataset(right, metric, name=name), metric, limit, device)

    def open(self, subsets: bool = False) -> AbstractContextManager[BlockJob]:
        """Start a job. With `subsets` it will copy rows, and also search `X` among itself."""
        X, Y, needs = self.X.matrix, self.Y.matrix, of_search()
        work = effort.metric_search(self.metric, len(X), Y)
        if subsets:
            work += effort.metric_search(self.metric, len(X), X) * (self.Y is not self.X)
            needs = needs._replace(copies=needs.copies + 1)
        return running_on(self.device, work, needs, self.X, self.Y)

    def search(self, job: BlockJob, step: Callable[..., T], *arguments: Any) -> T:
        """Run a method of `PairSearch`."""

        def run(queries: LocalBlocks, points: LocalBlocks) -> T:
            search = PairSearch(points, queries, self.metric, self.limit, self.Y is self.X)
            return step(search, *arguments)

        return job.run(run)


def _order_of_turns(priority: Any, n: int) -> np.ndarray:
    """Return the rows by falling priority, and by rising number among equals."""
    if priority is None:
        return np.arange(n)
    values: Array = to_host(read_array(priority, "priority"))
    if values.shape != (n,):
        raise InputError(
            f"priority must have the shape ({n},), one value for each row of X, got {values.shape}."
        )
    if (missing := values != values).any():
        raise RowError(
            "priority has no value in row {row}. Give such rows the lowest one.",
            missing.argmax(),
        )
    # Negating would wrap unsigned integers, so the rows are reversed around a stable sort.
    return n - 1 - values[::-1].argsort(kind="stable")[::-1]
