"""One data set on a device, under one metric, ready for any number of labellings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.distances.groups import (
    GroupDistances,
    Grouping,
    cosine_group_distances,
    group_distances,
)
from gpuclust.backend.interface import Array
from gpuclust.execution import effort
from gpuclust.execution.job import Job, running
from gpuclust.inputs.arrays import gpu_of, to_host
from gpuclust.inputs.incomplete import INFINITE, MISSING
from gpuclust.inputs.metrics import Cosine, Metric, Precomputed, require_every_pair, require_square
from gpuclust.inputs.parameters import InputError

# A distance to a mean comes from differences, and costs about this many from a matrix product.
_CENTER_COST = 32
# Exact means cost each point about as much as this many distances from a product.
_MEANS_COST = 2000


class Space(NamedTuple):
    """`points` is the result of `metric.points`, on the job's back end."""

    job: Job
    metric: Metric
    points: Array

    def take(self, rows: np.ndarray) -> "Space":
        """Return the space of only these rows."""
        places = self.job.take(rows)
        return self._replace(points=self.metric.against(self.points.take(places, axis=0), places))

    def group_distances(
        self, groupings: Sequence[Grouping], extremes: bool = False, sample: Array | None = None
    ) -> list[GroupDistances]:
        """Measure all the groupings in at most one pass over the pairs.

        With a `sample` of rows, only their results count, each from its distances to all rows.
        """
        backend = self.job.backend
        n_groups = sum(len(grouping.sizes) for grouping in groupings)
        few = n_groups * _CENTER_COST + (len(groupings) - 1) * _MEANS_COST <= len(self.points)
        if isinstance(self.metric, Cosine) and few and not extremes and sample is None:
            results = [cosine_group_distances(backend, self.points, each) for each in groupings]
            if (zeros := self.metric.zero_rows(self.points)) is not None:
                for found, grouping in zip(results, groupings, strict=True):
                    found.own[...] -= zeros & (grouping.groups >= 0)
            return results
        arrange = partial(self.metric.by_segment, backend, self.points)
        results = group_distances(backend, arrange, groupings, extremes, sample)
        if sample is not None and (zeros := self.metric.zero_rows(self.points)) is not None:
            for found in results:  # a sampled zero row was measured against itself, at 1
                found.own[sample] -= zeros[sample]
        return results


@contextmanager
def opened(
    matrix: Array, metric: Metric, device: str, labellings: Sequence[Array], pairs: bool = True
) -> Iterator[Space]:
    """Move the result of `read_matrix` to the device that suits work on its `pairs`, or rows."""
    with running(device, work_on(matrix, metric, pairs), matrix, *labellings) as job:
        yield space_of(job, metric.checked(job.backend, matrix), metric)


def work_on(matrix: Array, metric: Metric, pairs: bool) -> float:
    """Estimate the work of a pass over the `pairs`, or the rows."""
    if not metric.is_norm:
        return 0.0
    return effort.distance_sums(matrix, metric.p) if pairs else effort.row_pass(matrix)


def space_of(job: Job, points: Array, metric: Metric) -> Space:
    """Return the space of the metric's points. Given distances must be those of every pair."""
    if isinstance(metric, Precomputed):
        D = require_square(require_every_pair(points))
        if float(D.diagonal().max()) > 100 * np.finfo(D.dtype).eps:
            raise InputError(
                "X is meant as precomputed distances, but has non-zero elements on the diagonal. "
                "If that is rounding, call numpy.fill_diagonal(X, 0)."
            )
    return Space(job, metric, points)


def sample_of(
    matrix: Array, labellings: Sequence[Array], rows: np.ndarray, metric: str
) -> tuple[Array, list[Array]]:
    """Return these `rows` of the result of `read_matrix` and of labels, each where it lives."""

    def take(array: Array, axis: int = 0) -> Array:
        if gpu_of(array) is None:
            return array.take(rows, axis=axis)
        with running(f"cuda:{gpu_of(array)}", 0, array) as job:
            return array.take(job.take(rows), axis=axis)

    is_square = metric == "precomputed" and require_every_pair(matrix).shape[1] == len(matrix)
    return take(take(matrix), 1) if is_square else take(matrix), [*map(take, labellings)]


def without_gaps(matrix: Array, labellings: Sequence[Array], metric: Metric, noise: str) -> Array:
    """Let a finite row stand in for those that HDBSCAN labelled -2 or -3, if they are excluded."""
    if noise != "exclude" or isinstance(metric, Precomputed) or not labellings:
        return matrix
    gaps = np.all([np.isin(to_host(labels), (INFINITE, MISSING)) for labels in labellings], axis=0)
    if not gaps.any():
        return matrix
    return sample_of(matrix, [], np.where(gaps, gaps.argmin(), np.arange(len(gaps))), "")[0]
