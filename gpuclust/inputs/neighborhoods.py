"""The conditions under which two rows are neighbours, and their translation into points."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.batches import values_per_row
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.norms import Group, Grouped
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.columns import category_codes, is_duration, tick_line, time_line
from gpuclust.inputs.metrics import Metric, Precomputed, require_every_pair, require_square
from gpuclust.inputs.parameters import InputError, check_real
from gpuclust.inputs.points import checked_points, to_device


@dataclass(frozen=True)
class Within:
    """Neighbours lie within `radius` of each other in some columns, inclusive.

    Parameters
    ----------
    radius : float or timedelta
        In the metric's unit. A timedelta is for one column of times.
    columns : int, str, slice or list of int or str, default=None
        Positions, or a data frame's names. None takes the columns that nothing else names.
    metric, p, metric_params
        As in `DBSCAN`.
    """

    radius: Any
    columns: Any = None
    _: KW_ONLY
    metric: str = "euclidean"
    p: float | None = None
    metric_params: dict[str, Any] | None = None


@dataclass(frozen=True)
class Equal:
    """Neighbours have the same values in some columns, which may hold text.

    Parameters
    ----------
    columns : int, str, slice or list of int or str
        Positions, or a data frame's names.
    """

    columns: Any


class Ball(NamedTuple):
    """One condition on a device: its points, their metric, and the limit on reduced distances."""

    points: Array
    metric: Metric
    limit: float

    @property
    def pair_cost(self) -> int:
        """Estimate the work of testing one pair."""
        return 64 + self.metric.pair_cost(values_per_row(self.points))

    def near(self, backend: Backend, a: Array, b: Array) -> Array:
        """Return which of the rows `a` and the ascending rows `b` meet the condition."""
        points, metric, limit = self
        if isinstance(metric, Precomputed):
            return require_every_pair(require_square(points))[a[:, None], b] <= np.float64(limit)
        return metric.near(backend, points[a], points[b], limit)


def ball_of_radius(backend: Backend, matrix: Array, metric: Metric, radius: float) -> Ball:
    """Return the condition that rows of numbers lie within `radius`."""
    limit = metric.limit(radius)
    return Ball(metric.within(limit).checked(backend, matrix), metric, limit)


def ball_of_times(backend: Backend, times: np.ndarray, radius: Any, name: str) -> Ball:
    """Return the condition that times, which may be plain numbers, lie within `radius`."""
    if is_duration(radius):
        places, reach = time_line(times, radius, name)
        return Ball(to_device(backend, places[:, None]), Metric(1.0), reach)
    if times.dtype.kind in "Mm" or isinstance(times[0], date):
        raise InputError(
            f"{name}={radius!r} has no unit, but the times are dates. Pass a timedelta, such as "
            "numpy.timedelta64(7, 'D')."
        )
    reach = check_real(name, radius, zero=True, infinite=True)
    if times.dtype.kind in "iu" and times.dtype.itemsize == 8:
        whole = radius if isinstance(radius, Integral) else min(reach, 2**64)
        places, reach = tick_line(times, int(whole))
        return Ball(to_device(backend, places[:, None]), Metric(1.0), reach)
    column = read_matrix(times[:, None], "The column of times")
    return Ball(checked_points(backend, column, "The column of times"), Metric(1.0), reach)


def ball_of_categories(backend: Backend, values: np.ndarray, name: str) -> Ball:
    """Return the condition that `values` are equal."""
    return Ball(to_device(backend, category_codes(values, name)[:, None]), Metric(1.0), 0.0)


def side_by_side(backend: Backend, balls: Sequence[Ball]) -> tuple[Array, Grouped]:
    """Return float64 points, and the norm under which they are at 0 if all conditions hold."""
    xp = backend.xp
    # An infinite limit excludes nothing, and would forget an earlier group's verdict.
    bounded = [ball for ball in balls if ball.limit < math.inf] or [
        Ball(xp.zeros((len(balls[0].points), 1)), Metric(), 0.0)
    ]
    groups = (Group(ball.points.shape[1], ball.metric.p, ball.limit) for ball in bounded)
    points = xp.concatenate([ball.points for ball in bounded], axis=1, dtype=np.float64)
    return backend.asarray(points), Grouped(tuple(groups))
