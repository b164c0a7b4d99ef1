"""Every score that applies to a clustering, beside what chance would give."""

import math
from collections.abc import Callable, Collection
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.algorithms.contingency import Contingency, count_cells
from gpuclust.algorithms.distances import validity
from gpuclust.algorithms.distances.groups import GroupDistances, Grouping
from gpuclust.algorithms.distances.validity import UndefinedScoreError
from gpuclust.backend.interface import Array
from gpuclust.backend.norms import Form
from gpuclust.execution.job import Job
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric, Precomputed
from gpuclust.inputs.parameters import InputError, check_choice, check_flag, check_integer
from gpuclust.metrics._dbcv import dbcv
from gpuclust.metrics._labels import NOISE_POLICIES, encode, read_grouping, read_labels
from gpuclust.metrics._report import Evaluation, Score
from gpuclust.metrics._sampling import Samples, draw_samples, read_sample_size, restricted, thinned
from gpuclust.metrics._space import Space, opened, without_gaps


def _dbcv(space: Space, clusters: Grouping, dimension: int, rows: np.ndarray | None) -> float:
    if rows is None:
        return dbcv(space, clusters, dimension)
    clustered_share = clusters.sizes.sum() / len(clusters.groups)
    return clustered_share * dbcv(*thinned(space, clusters, rows), dimension)


class _Measure(NamedTuple):
    """`reads` names the property of `_Trial` that holds the function's arguments."""

    reads: str
    function: Callable[..., float]
    better: str = "higher"


_MEASURES = {
    "silhouette": _Measure("pairs", validity.silhouette),
    "beta_cv": _Measure("pairs", validity.beta_cv, "lower"),
    "normalized_cut": _Measure("pairs", validity.normalized_cut),
    "dunn": _Measure("pairs", validity.dunn),
    "dbcv": _Measure("densities", _dbcv),
    "davies_bouldin": _Measure("pairs_of_means", validity.davies_bouldin, "lower"),
    "calinski_harabasz": _Measure("means", validity.calinski_harabasz),
    "sse": _Measure("means", validity.sse, "lower"),
    "adjusted_rand": _Measure("table", Contingency.adjusted_rand),
    "adjusted_mutual_info": _Measure("table", Contingency.adjusted_mutual_info),
    "normalized_mutual_info": _Measure("table", Contingency.normalized_mutual_info),
    "mutual_info": _Measure("table", Contingency.mutual_info),
    "homogeneity": _Measure("table", Contingency.homogeneity),
    "completeness": _Measure("table", Contingency.completeness),
    "v_measure": _Measure("table", Contingency.v_measure),
    "conditional_entropy": _Measure("table", Contingency.class_entropy_in_clusters, "lower"),
    "variation_of_information": _Measure("table", Contingency.variation_of_information, "lower"),
    "purity": _Measure("table", Contingency.purity),
    "maximum_matching": _Measure("table", Contingency.maximum_matching),
    "f_measure": _Measure("table", Contingency.f_measure),
    "rand": _Measure("table", Contingency.rand),
    "pair_jaccard": _Measure("table", Contingency.jaccard),
    "fowlkes_mallows": _Measure("table", Contingency.fowlkes_mallows),
}
# One shuffle of many rows is steady. Fewer rows get several, up to this many rows in all.
_SHUFFLED_ROWS, _MOST_SHUFFLES = 4000, 8
# Labellings share a pass while the segments of rows that agree in all of them stay this long.
_SHORTEST_SEGMENTS = 16
_AROUND_MEANS = {"means", "pairs_of_means"}
_DOMINANT_SHARE, _TINY_CLUSTERS = 0.9, 20


def evaluate(
    X: Any,
    labels: Any,
    truth: Any = None,
    *,
    metric: str = "euclidean",
    noise: str = "exclude",
    scores: Collection[str] | None = None,
    baseline: bool = True,
    sample_size: int | str | None = "auto",
    random_state: int = 0,
    device: str = "auto",
    **metric_params: Any,
) -> Evaluation:
    """Score a clustering by every measure that applies. Print the result to see the table.

    Takes O(sample_size * n_samples * n_features) time, and memory that grows with the rows.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
    labels : array-like of shape (n_samples,)
        The clusters. The number -1 marks noise, as do HDBSCAN's -2 and -3.
    truth : array-like of shape (n_samples,), default=None
        Known classes, which add the external scores. Here -1 is a class like any other.
    metric : str, default="euclidean"
        Any metric of `gpuclust.DBSCAN`.
    noise : {"exclude", "cluster", "singletons"}, default="exclude"
        Whether noise is left out, is one cluster as in scikit-learn, or is a cluster for each
        row. DBCV has its own rule: noise rows count as 0 in its mean.
    scores : collection of str, default=None
        The rows of the table that are wanted. None means all that apply.
    baseline : bool, default=True
        Also score the same labels shuffled among the rows, which up to doubles the time.
    sample_size : int, "auto" or None, default="auto"
        The scores over pairs measure this many rows against all, and Davies-Bouldin this many
        clusters. DBCV scores this many rows, but at least 10,000, by themselves. "auto" takes all
        of up to 20,000 rows, and beyond that 20,000**2 / n_samples, but at least 2,000. None takes
        all. The result's `sampled` names the scores that are estimates.
    random_state : int, default=0
        Seeds the shuffles and the samples.
    device : str, default="auto"
    **metric_params
        For "minkowski": the power `p` and the column weights `w`.
    """
    chosen, matrix = read_metric(metric, metric_params=metric_params), read_matrix(X, sparse=True)
    check_choice("noise", noise, NOISE_POLICIES)
    seed, size = check_integer("random_state", random_state, 0), read_sample_size(sample_size)
    rng = np.random.default_rng(seed)
    measures = _choose(scores, chosen, truth is not None)
    given = [read_labels(labels, "labels", len(matrix))]
    given += [] if truth is None else [read_labels(truth, "truth", len(matrix))]
    matrix = without_gaps(matrix, given[:1], chosen, noise)
    needs = {measure.reads for measure in measures.values()}
    shuffles = min(-(-_SHUFFLED_ROWS // len(matrix)), _MOST_SHUFFLES)
    with opened(matrix, chosen, device, given, bool(needs & {"pairs", "densities"})) as space:
        job = space.job
        clusters, scored = (read_grouping(job, given[0], policy) for policy in ("exclude", noise))
        classes = None if truth is None else encode(job, given[1])
        samples = draw_samples(job, scored, clusters, size, seed)
        trial = partial(_Trial, space, samples, classes, matrix.shape[1])
        trials = [trial(scored, clusters)]
        for _ in range(shuffles if check_flag("baseline", baseline) else 0):
            trials.append(trial(_shuffled(job, scored, rng), _shuffled(job, clusters, rng)))
        if "pairs" in needs and 1 < len(scored.sizes) < scored.sizes.sum():
            _measure_pairs(space, trials, samples.rows, extremes="dunn" in measures)
        table = {name: _score(measure, trials) for name, measure in measures.items()}
    n, sizes, sampled = len(matrix), clusters.sizes, _sampled(measures, table, samples)
    return Evaluation(
        scores=table,
        n_samples=n,
        n_clusters=len(sizes),
        noise_policy=noise,
        noise_share=(n - int(sizes.sum())) / n,
        largest_cluster_share=int(sizes.max(initial=0)) / n,
        metric=metric,
        device=job.backend.name,
        notes=_notes(n, sizes, noise, needs, chosen) + _sample_notes(sampled),
        sampled=sampled,
    )


class _Trial:
    """One labelling, real or shuffled. What measures read is computed once, when first needed."""

    def __init__(
        self,
        space: Space,
        samples: Samples,
        classes: tuple[Array, int] | None,
        dimension: int,
        scored: Grouping,
        clusters: Grouping,
    ) -> None:
        self._backend, self._points, self._classes = space.job.backend, space.points, classes
        self._job, self._samples, self.scored = space.job, samples, scored
        self.distances: GroupDistances | None = None
        self.densities = space, clusters, dimension, samples.density_rows

    @cached_property
    def pairs(self) -> tuple[Any, ...]:
        validity.require_clusters(self.scored.sizes)
        rows = self._samples.rows
        sample = None if rows is None else restricted(self._job, self.scored, rows)
        return self._backend, self.scored, self.distances, sample

    @cached_property
    def means(self) -> tuple[Any, ...]:
        return self._backend, validity.scatter(self._backend, self._points, self.scored)

    @property
    def pairs_of_means(self) -> tuple[Any, ...]:
        sample = self._samples.clusters
        return *self.means, False, None if sample is None else self._job.take(sample)

    @cached_property
    def table(self) -> tuple[Contingency]:
        assert self._classes is not None
        (codes, span), (groups, sizes) = self._classes, self.scored
        if len(sizes) == 0:
            raise UndefinedScoreError("every row is noise")
        kept = groups >= 0
        return (count_cells(self._backend, codes[kept], span, groups[kept], len(sizes)),)


def _choose(scores: Collection[str] | None, metric: Metric, has_truth: bool) -> dict[str, _Measure]:
    """Return the measures asked for, or all that apply."""
    lacking = {} if has_truth else {"table": "known classes: pass truth"}
    if metric.p != 2:
        need = "cluster means, and so a Euclidean, cosine or haversine metric"
        lacking |= dict.fromkeys(_AROUND_MEANS, need)
    if isinstance(metric, Precomputed):
        lacking["densities"] = "the dimension of the data: call dbcv_score with n_features"
    if scores is None:
        return {name: each for name, each in _MEASURES.items() if each.reads not in lacking}
    names = [scores] if isinstance(scores, str) else scores
    chosen = {name: _MEASURES[check_choice("each of scores", name, _MEASURES)] for name in names}
    for name, measure in chosen.items():
        if measure.reads in lacking:
            raise InputError(f"The score {name!r} needs {lacking[measure.reads]}.")
    return chosen


def _shuffled(job: Job, grouping: Grouping, rng: np.random.Generator) -> Grouping:
    """Deal the same groups out afresh among the rows that have one."""
    groups = job.backend.to_host(grouping.groups).copy()
    groups[groups >= 0] = rng.permutation(groups[groups >= 0])
    return grouping._replace(groups=job.take(groups))


def _measure_pairs(
    space: Space, trials: list[_Trial], rows: np.ndarray | None, extremes: bool
) -> None:
    sizes, sample = trials[0].scored.sizes, None if rows is None else space.job.take(rows)
    together = len(sizes) ** len(trials) * _SHORTEST_SEGMENTS <= sizes.sum()
    for batch in [trials] if together else [[trial] for trial in trials]:
        measured = space.group_distances([trial.scored for trial in batch], extremes, sample)
        for trial, distances in zip(batch, measured, strict=True):
            trial.distances = distances


def _score(measure: _Measure, trials: list[_Trial]) -> Score:
    def value_of(trial: _Trial) -> tuple[float, str | None]:
        try:
            return float(measure.function(*getattr(trial, measure.reads))), None
        except UndefinedScoreError as error:
            return math.nan, str(error)

    value, reason = value_of(trials[0])
    by_chance = [] if reason else [value_of(trial)[0] for trial in trials[1:]]
    chance = math.fsum(by_chance) / len(by_chance) if by_chance else math.nan
    kind = "external" if measure.reads == "table" else "internal"
    return Score(value, chance, measure.better, kind, reason)


def _sampled(
    measures: dict[str, _Measure], table: dict[str, Score], samples: Samples
) -> dict[str, int]:
    """Return the size of the sample behind each score that has a value and is an estimate."""
    drawn = dict(zip(("pairs", "pairs_of_means", "densities"), samples, strict=True))
    return {
        name: len(sample)
        for name, measure in measures.items()
        if (sample := drawn.get(measure.reads)) is not None and table[name].reason is None
    }


def _sample_notes(sampled: dict[str, int]) -> list[str]:
    if not sampled:
        return []
    note = f"These scores are estimates from a sample: {', '.join(sampled)}. "
    if "dunn" in sampled:
        note += "A sample can miss the extreme pairs, so dunn is an upper bound. "
    return [note + "For exact scores, raise the sample size to the number of rows."]


def _notes(n: int, sizes: np.ndarray, noise: str, needs: set[str], metric: Metric) -> list[str]:
    """Name the ways in which this table could mislead."""
    notes, clustered = [], int(sizes.sum())
    if noise == "exclude" and 0 < clustered < n:
        notes.append(
            f"The scores describe only the {clustered:,} of {n:,} rows that are in clusters, and "
            "tend to improve as more rows are called noise. To compare clusterings with different "
            "shares of noise, use the policy 'singletons'."
        )
    if clustered and sizes.max() >= _DOMINANT_SHARE * clustered:
        notes.append(
            f"One cluster holds {sizes.max() / clustered:.1%} of the clustered rows. Internal "
            "scores, the silhouette above all, can favour one cluster plus outliers over a useful "
            "clustering."
        )
    if "table" in needs and len(sizes) > max(clustered / _TINY_CLUSTERS, 10):
        notes.append(
            "Many small clusters raise purity, homogeneity and mutual information by chance alone. "
            "Rely on the adjusted scores."
        )
    if needs & _AROUND_MEANS and metric.form in (Form.HALF, Form.ARC):
        notes.append("davies_bouldin, calinski_harabasz and sse are Euclidean, on unit vectors.")
    return notes
