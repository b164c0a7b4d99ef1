"""What the estimators share that join several conditions on neighbours."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from gpuclust.algorithms.density.dbscan import DensityClusters
from gpuclust.algorithms.density.predicates import TiledNeighborhoods
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.density import Neighborhoods
from gpuclust.estimators._base import OnRequest, WeightedClusterer
from gpuclust.execution.job import Job
from gpuclust.inputs.arrays import is_cudf
from gpuclust.inputs.columns import Columns
from gpuclust.inputs.neighborhoods import Ball, side_by_side
from gpuclust.inputs.parameters import InputError

# A predicate tends to hold a value for each pair and column: this keeps that to 16 MB.
_TILE_VALUES = 2**21
_TILE_COST = 2**28  # coordinate operations, which bounds the wait after Ctrl-C
_SYMMETRY_SAMPLE = 512


class ColumnClusterer(WeightedClusterer):
    """Base of the density-based estimators that give columns of `X` different roles."""

    core_sample_indices_ = OnRequest()
    _takes_distances = False

    def _read_columns(self, X: Any) -> Columns:
        self.__dict__.pop("device_", None)
        columns = Columns(X)
        validate_data(
            self, X if columns.names and not is_cudf(X) else columns.data, skip_check_array=True
        )
        return columns

    def _store_clusters(self, job: Job, clusters: DensityClusters) -> None:
        core = job.backend.xp.flatnonzero(clusters.core)
        self._store(job, labels_=clusters.labels, core_sample_indices_=core)


def within_all(backend: Backend, balls: Sequence[Ball]) -> Neighborhoods:
    """Return the neighbourhoods in which every condition holds, from the kernels if they can."""
    if len(balls) == 1:
        points, metric, limit = balls[0]
        return backend.density.neighborhoods(metric.index(backend, points), limit)
    if all(ball.metric.has_coordinates(ball.points) for ball in balls):
        index = backend.search.build_index(*side_by_side(backend, balls))
        return backend.density.neighborhoods(index, 0.0)
    return tiled(backend, balls, np.empty((len(balls[0].points), 1)), [])


def tiled(
    backend: Backend, balls: Sequence[Ball], rows: Array, predicates: Sequence[Callable[..., Any]]
) -> Neighborhoods:
    """Return the neighbourhoods in which the user's functions of `rows` hold too."""
    xp, (n, width) = backend.xp, rows.shape
    # Cheap conditions go first, since a tile that they empty is spared the others.
    cheapest = sorted(balls, key=lambda ball: ball.pair_cost)
    tests = [partial(ball.near, backend) for ball in cheapest]
    tests += [partial(_ask, backend, predicate, rows) for predicate in predicates]

    def near(a: Array, b: Array) -> Array:
        mask = xp.ones((len(a), len(b)), np.bool_)
        for test in tests:
            if mask.any():
                mask &= test(a, b)
        return mask

    pairs = min([_TILE_VALUES // width, *(_TILE_COST // ball.pair_cost for ball in balls)])
    side = max(32, math.isqrt(pairs))
    sample = xp.arange(0, n, -(-n // min(side, _SYMMETRY_SAMPLE)))
    mask = near(sample, sample)
    first, second = xp.nonzero(mask & ~mask.T)
    if len(first):
        i, j = int(sample[first][0]), int(sample[second][0])
        raise InputError(
            f"The neighborhood is not symmetric: it holds for rows ({i}, {j}) but not ({j}, {i}). "
            "Combine both directions, as in f(A, B) & f(B, A).T."
        )
    return TiledNeighborhoods(backend, n, near, side)


def _ask(backend: Backend, predicate: Callable[..., Any], rows: Array, a: Array, b: Array) -> Array:
    answer = backend.asarray(predicate(rows[a], rows[b]))
    if answer.dtype != np.bool_ or answer.shape != (len(a), len(b)):
        raise InputError(
            f"Given {len(a)} and {len(b)} rows, neighborhood must return booleans of shape "
            f"({len(a)}, {len(b)}), got {answer.dtype} of shape {tuple(answer.shape)}. Compare all "
            "pairs by broadcasting, as in abs(A[:, None, 0] - B[None, :, 0]) <= 1."
        )
    return answer
