"""DBSCAN in space and time."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from gpuclust.algorithms.density.dbscan import dbscan
from gpuclust.backend.interface import Array, Backend
from gpuclust.estimators._conditions import ColumnClusterer, within_all
from gpuclust.execution import effort
from gpuclust.execution.job import running
from gpuclust.execution.selection import host_of
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.columns import Columns, as_vector
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.neighborhoods import Ball, ball_of_radius, ball_of_times, side_by_side
from gpuclust.inputs.parameters import InputError, check_integer, check_real, stores_parameters
from gpuclust.inputs.points import checked_points
from gpuclust.inputs.weights import read_weights


@stores_parameters
class STDBSCAN(ColumnClusterer):
    """Exact ST-DBSCAN: neighbours lie within `eps` in space and within `eps_time` in time.

    Core points, cluster numbers and border points follow `DBSCAN`.

    Parameters
    ----------
    eps : float, default=0.5
        The radius in space, inclusive, in the metric's unit: radians for "haversine".
    eps_time : float or timedelta, default=1.0
        The radius in time, inclusive: a timedelta for dates, and a number for numbers.
    min_samples : int, default=5
        The number of rows, itself included, or their total weight, that makes a row core.
    metric, metric_params, p
        The distance in space, as in `DBSCAN`.
    time_column : int or str, default=-1
        The column of `X` that holds the times, unless `fit` is given `times`.
    eps_value : float, default=None
        If given, a row joins a cluster only if its value is within this of the mean value of the
        rows that joined before it. See the notes.
    value_column : int or str, default=None
        The column of `X` that holds those values, unless `fit` is given `values`.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference". `GPUCLUST_DEVICE` overrides "auto".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
        Each row's cluster, or -1 for noise.
    core_sample_indices_ : int64 array of shape (n_core_samples,)
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str
        Set if `X` had column names.

    Notes
    -----
    Memory is O(n_samples * n_features), and time close to linear for few columns. Dates are
    compared exactly, down to nanoseconds. Sparse rows, precomputed distances and SciPy's metrics
    take O(n_samples**2) time, and no `eps_value`.

    With `eps_value` the result depends on the order of visits, which is this. The lowest core row
    that is in no cluster begins one. The cluster's core points, in the order in which they joined,
    offer it their free neighbours by ascending row; a row that was refused may be offered again.
    Unlike in the paper, the first point's neighbours are tested too. That expansion is sequential,
    and runs on the host on any device. A tree skips rows whose values are far from the mean, but
    the worst case is O(n_samples**2).

    References
    ----------
    Birant and Kut (2007). ST-DBSCAN: an algorithm for clustering spatial-temporal data. Data &
    Knowledge Engineering 60(1).

    Examples
    --------
    >>> times = np.array(["2020-01-01", "2020-01-02", "2020-06-01"], "datetime64[D]")
    >>> model = STDBSCAN(1.5, np.timedelta64(7, "D"), min_samples=2)
    >>> model.fit_predict([[0], [1], [1]], times=times)
    array([ 0,  0, -1])
    """

    eps: float = 0.5
    eps_time: Any = 1.0
    _: KW_ONLY
    min_samples: int = 5
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    p: float | None = None
    time_column: int | str = -1
    eps_value: float | None = None
    value_column: int | str | None = None
    device: str = "auto"

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        times: Any = None,
        values: Any = None,
    ) -> Self:
        """Cluster `X`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Every column that holds neither the times nor the values is a coordinate in space.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            What each row adds to a neighbourhood. It does not weigh the mean value.
        times : array-like of shape (n_samples,), default=None
            datetime64 or numbers, in place of `time_column`.
        values : array-like of shape (n_samples,), default=None
            In place of `value_column`.
        """
        metric = read_metric(self.metric, self.p, self.metric_params)
        eps = check_real("eps", self.eps, infinite=True)
        min_samples = check_integer("min_samples", self.min_samples, 1)
        if (self.eps_value is None) != (values is None and self.value_column is None):
            raise InputError("eps_value goes together with value_column, or with values in fit.")
        if times is None and y is not None and as_vector(y).dtype.kind == "M":
            raise InputError("y is ignored, but holds dates. Pass them as fit(X, times=...).")
        columns = self._read_columns(X)
        n, space = columns.n_rows, set(range(columns.width))
        times = _role(columns, space, times, self.time_column, "time")
        if self.eps_value is not None:
            tolerance = check_real("eps_value", self.eps_value, zero=True, infinite=True)
            values = _role(columns, space, values, self.value_column, "value")
        if not space:
            raise InputError(
                f"X has n_features={columns.width}, which leaves none for space. Add coordinates, "
                "or pass the times as fit(X, times=...)."
            )
        work = effort.search(n, n, columns.width, metric.p) if metric.is_norm else 0.0
        with running(self.device, work, *columns.arrays) as job:
            backend = job.backend
            weights = read_weights(job.backend, sample_weight, n, negative=True)
            balls = [
                ball_of_radius(job.backend, columns.numbers(sorted(space)), metric, eps),
                ball_of_times(job.backend, times, self.eps_time, "eps_time"),
            ]
            if self.eps_value is None:
                neighborhoods = within_all(backend, balls)
            else:
                values = checked_points(
                    job.backend, read_matrix(values[:, None], "values"), "values", np.float64
                )
                neighborhoods = _NearTheMean(backend, balls, values, tolerance)
            self._store_clusters(job, dbscan(backend, neighborhoods, min_samples, weights))
        return self


class _NearTheMean:
    """An `interface.Neighborhoods` that links only points whose values are near their mean."""

    def __init__(
        self, backend: Backend, balls: list[Ball], values: Array, tolerance: float
    ) -> None:
        if not all(ball.metric.has_coordinates(ball.points) for ball in balls):
            raise InputError(
                "eps_value needs dense coordinates under a p-norm, 'cosine' or 'haversine'. "
                "TruncatedSVD makes them from sparse rows."
            )
        self._backend, self._values, self._tolerance = backend, values, tolerance
        self._points, self._norm = side_by_side(backend, balls)

    def core_points(self, weights: Array | None, enough: int) -> Array:
        index = self._backend.search.build_index(self._points, self._norm)
        return self._backend.density.neighborhoods(index, 0.0).core_points(weights, enough)

    def components(self, members: Array) -> Array:
        points, core, values = map(self._backend.to_host, (self._points, members, self._values))
        host = host_of(self._backend)
        seeds = host.density.expand_by_value(
            points, self._norm, core, values.flatten(), self._tolerance
        )
        return self._backend.asarray(seeds)


def _role(columns: Columns, space: set[int], given: Any, column: Any, role: str) -> np.ndarray:
    """Return the `given` vector, or else a column, which then is no part of `space`."""
    if given is None:
        (position,) = columns.positions([column], f"{role}_column")
        space.discard(position)
        return columns.column(position)
    vector = as_vector(given)
    if vector.shape != (columns.n_rows,):
        raise InputError(
            f"{role}s must have the shape ({columns.n_rows},), one for each row of X, got "
            f"{vector.shape}."
        )
    return vector
