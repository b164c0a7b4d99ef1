"""DBSCAN over a grid of eps and `min_samples`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_flag,
    check_integer,
    check_real,
)
from gpuclust.metrics._external import usual_scores
from gpuclust.metrics._labels import NOISE_POLICIES, read_labels
from gpuclust.tuning._diagnosis import diagnose
from gpuclust.tuning._min_samples import suggest_min_samples
from gpuclust.tuning._results import Advice
from gpuclust.tuning._silhouettes import read_sample_size, silhouettes
from gpuclust.tuning._survey import Survey, degrees_of_freedom, searchable

PERCENTILES = (20, 34, 48, 62, 76, 90)
"""Of the k-distance: the default values of eps, beside the most stable ones."""
_DOMINANT = 0.9


class GridCell(NamedTuple):
    """One setting. A score is NaN if it is undefined, or was not asked for."""

    eps: float
    min_samples: int
    n_clusters: int
    noise_share: float
    largest_share: float
    stability: float
    support: float
    """The stability over that which is needed at this `min_samples`. From 1 it is reliable."""
    labels: Array
    silhouette: float = math.nan
    adjusted_rand: float = math.nan
    v_measure: float = math.nan
    purity: float = math.nan


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DBSCANGrid(Advice):
    """The result of `dbscan_grid`. `grid[eps, min_samples]` is a cell; both axes ascend."""

    eps: list[float]
    min_samples: list[int]
    cells: list[GridCell]
    best: GridCell
    noise_policy: str

    def __getitem__(self, setting: tuple[float, int]) -> GridCell:
        for cell in self.cells:
            if (cell.eps, cell.min_samples) == setting:
                return cell
        raise KeyError(f"{setting!r} is not in eps={self.eps} by min_samples={self.min_samples}.")

    def table(self, score: str) -> np.ndarray:
        """Return one field of the cells, with a row for each `min_samples`."""
        check_choice("score", score, [name for name in GridCell._fields if name != "labels"])
        return np.array([getattr(cell, score) for cell in self.cells]).reshape(-1, len(self.eps))

    def __repr__(self) -> str:
        choice = f"eps={self.best.eps:g}, min_samples={self.best.min_samples}"
        return self._text(choice, self.cells, self.best)


def dbscan_grid(
    X: Any,
    eps: float | Iterable[float] | None = None,
    min_samples: int | Iterable[int] | None = None,
    *,
    truth: Any = None,
    metric: str = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    silhouette: bool = True,
    noise: str = "cluster",
    sample_size: int | None = None,
    device: str = "auto",
) -> DBSCANGrid:
    """Score every pair of `eps` and `min_samples`, with exactly DBSCAN's labels for each.

    Takes one neighbour search, a spanning tree for each `min_samples`, and one pass over all pairs
    for all the silhouettes. Memory is O(n_samples) for each cell. `best` is the cell of
    greatest `support` (see `suggest_eps`); neither silhouettes nor `truth` decide it.

    Parameters
    ----------
    eps : float or iterable of float, default=None
        None takes six percentiles of the k-distance, and each `min_samples`' most stable eps.
    min_samples : int or iterable of int, default=None
        None takes the values of `suggest_min_samples`, and twice its default.
    truth : array-like of shape (n_samples,), default=None
        Known classes, for adjusted Rand score, V-measure and purity. Noise counts as one cluster.
    silhouette : bool, default=True
        A sparse matrix of precomputed distances has none.
    noise : {"cluster", "exclude", "singletons"}, default="cluster"
        How silhouettes treat noise, as in `gpuclust.metrics`.
    """
    chosen, matrix = read_metric(metric, p, metric_params), read_matrix(X, sparse=True)
    n, n_features = len(matrix), degrees_of_freedom(matrix, chosen)
    if min_samples is None:
        rules = suggest_min_samples(n, n_features)
        min_samples = [*rules, min(n, 2 * rules.default)]
    counts = read_axis("min_samples", min_samples, lambda name, x: check_integer(name, x, 1))
    radii = None if eps is None else read_axis("eps", eps, check_real)
    truth = None if truth is None else read_labels(truth, "truth", n)
    check_choice("noise", noise, NOISE_POLICIES)
    sample_size = read_sample_size(sample_size)
    scored = check_flag("silhouette", silhouette) and not chosen.is_graph(matrix)

    with searchable(matrix, chosen, counts[-1], device) as (data, index):
        survey, job = Survey(data, index, counts, matrix), data.job
        radii = radii or _default_radii(survey, counts)
        settings = [(radius, count) for count in counts for radius in radii]
        labellings = survey.labels(settings)
        cells = []
        for (radius, count), labels in zip(settings, labellings, strict=True):
            shares, stability = survey.shares(labels), survey.stability[count].at(radius)
            support = (shares.n_clusters > 1) * stability / survey.needed[count]
            cells.append(GridCell(radius, count, *shares, stability, support, job.give(labels)))
        best = max(range(len(cells)), key=lambda i: _merit(cells[i]))
        diagnosis, notes = diagnose(survey, *settings[best], survey.shares(labellings[best]))
        if diagnosis:
            diagnosis = _missed_range(survey) or diagnosis
    del survey, data, index, labellings  # makes room for the silhouettes

    if scored:
        powers = {"p": p} if metric in ("minkowski", "p") and p is not None else {}
        options = {"metric": metric, "noise": noise, "device": device}
        scores, sampled = silhouettes(
            X, [c.labels for c in cells], sample_size, **options | powers | (metric_params or {})
        )
        cells = [cell._replace(silhouette=s) for cell, s in zip(cells, scores, strict=True)]
        notes += sampled + _misleading_silhouette(cells)
    if truth is not None:
        cells = [cell._replace(**usual_scores(truth, cell.labels, device)) for cell in cells]
    return DBSCANGrid(
        eps=radii,
        min_samples=counts,
        cells=cells,
        best=cells[best],
        noise_policy=noise,
        diagnosis=diagnosis,
        notes=notes,
        metric=getattr(metric, "__name__", metric),
        device=job.backend.name,
    )


def read_axis(name: str, values: Any, check: Callable[[str, Any], Any]) -> list[Any]:
    """Return the distinct values, ascending, of one number or several."""
    values = values.tolist() if hasattr(values, "tolist") else values
    several = isinstance(values, Iterable) and not isinstance(values, str)
    axis = sorted({check(name, value) for value in (values if several else [values])})
    if not axis:
        raise InputError(f"{name} is empty. Give at least one value, or None for the defaults.")
    return axis


def _default_radii(survey: Survey, counts: list[int]) -> list[float]:
    middle = counts[len(counts) // 2]
    curve = survey.k_distances[middle]
    quantiles = np.percentile(curve[np.isfinite(curve)], PERCENTILES)
    radii = {survey.tidy(float(eps), middle) for eps in quantiles}
    radii |= {survey.tidy(r.eps, m) for m in counts for r in survey.stability[m].ranges(1)}
    return sorted(radii)


def _merit(cell: GridCell) -> tuple[float, float]:
    """Among cells without any stability, prefer the one that is furthest from a single group."""
    return cell.support, -max(cell.noise_share, cell.largest_share)


def _missed_range(survey: Survey) -> str:
    for count, stability in survey.stability.items():
        for eps, low, high in stability.ranges(1):
            if stability.at(eps) >= survey.needed[count]:
                return (
                    "No eps of this grid gives clusters that last, but others do. Try eps from "
                    f"{low:.4g} to {high:.4g} with min_samples={count}."
                )
    return ""


def _misleading_silhouette(cells: list[GridCell]) -> list[str]:
    top = max(cells, key=lambda cell: np.nan_to_num(cell.silhouette, nan=-2))
    share = max(top.largest_share, top.noise_share)
    if math.isnan(top.silhouette) or share < _DOMINANT:
        return []
    return [
        f"The best silhouette (eps={top.eps:g}, min_samples={top.min_samples}) goes to a "
        f"labelling that gives {share:.1%} of the rows one label. Do not choose by it."
    ]
