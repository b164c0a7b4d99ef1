"""Scores of a clustering against its own data. The package's docstring gives common arguments."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import check_random_state

from gpuclust.algorithms.distances import validity
from gpuclust.algorithms.distances.groups import Grouping
from gpuclust.algorithms.distances.validity import CoincidenceError, UndefinedScoreError
from gpuclust.backend.interface import Array
from gpuclust.execution.results import require_host_room
from gpuclust.inputs.arrays import gpu_of, read_matrix
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import InputError, check_choice, check_integer
from gpuclust.inputs.sparse import in_form_of, is_sparse
from gpuclust.metrics._dbcv import dbcv
from gpuclust.metrics._labels import read_grouping, read_labels
from gpuclust.metrics._silhouettes import silhouettes
from gpuclust.metrics._space import Space, opened, sample_of, without_gaps


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    noise: str = "cluster",
    device: str = "auto",
    **metric_params: Any,
) -> float:
    """Return the mean of `silhouette_samples`, from -1 to 1. Higher is better.

    `sample_size` scores only that many rows: those that scikit-learn draws for `random_state`.
    """
    X = _with_every_pair(X, metric)
    if sample_size is not None:
        size = check_integer("sample_size", sample_size, 1)
        rows = check_random_state(random_state).permutation(len(X))[:size]
        X, (labels,) = sample_of(X, [read_labels(labels, "labels", len(X))], rows, metric)
    with _scoring("silhouette", X, labels, metric, metric_params, noise) as read:
        return silhouettes(*read, noise, device, mean=True)


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: str = "cluster",
    device: str = "auto",
    **metric_params: Any,
) -> Array:
    """Return (b - a) / max(a, b) for each row, within 1e-6.

    a is its mean distance to the rest of its cluster, and b the least mean distance to another.
    A row alone in its cluster gets 0, and an excluded noise row NaN. The result is float32 if `X`
    is, and on its GPU if it is on one. Takes O(n_samples**2 * n_features) time, and for the cosine
    metric O(n_samples * n_clusters * n_features). As in scikit-learn, a pair that sparse
    precomputed distances do not store is at 0.
    """
    X = _with_every_pair(X, metric)
    with _scoring("silhouette", X, labels, metric, metric_params, noise) as read:
        return silhouettes(*read, noise, device, mean=False)


def silhouette_scores(
    X: Any,
    labellings: Iterable[Any],
    *,
    metric: str = "euclidean",
    noise: str = "cluster",
    device: str = "auto",
    **metric_params: Any,
) -> np.ndarray:
    """Return the `silhouette_score` of each of several labellings, from one pass over the pairs.

    `labellings` is a list of label vectors, or an array with one in each row. One that has fewer
    than two clusters, or only clusters of one row, gets NaN.
    """
    chosen = read_metric(metric, metric_params=_without_hints(metric_params))
    matrix = read_matrix(X, sparse=True)
    read = [read_labels(each, f"labellings[{i}]", len(matrix)) for i, each in enumerate(labellings)]
    scores = np.full(len(read), np.nan)
    with opened(without_gaps(matrix, read, chosen, noise), chosen, device, read) as space:
        groupings = [read_grouping(space.job, labels, noise) for labels in read]
        defined = {i: g for i, g in enumerate(groupings) if 1 < len(g.sizes) < g.sizes.sum()}
        if defined:
            measured = space.group_distances(list(defined.values()))
            for (i, grouping), found in zip(defined.items(), measured, strict=True):
                scores[i] = validity.silhouette(space.job.backend, grouping, found)
    return scores


def calinski_harabasz_score(
    X: Any, labels: Any, *, noise: str = "cluster", device: str = "auto"
) -> float:
    """Return the variance between clusters over that within them. Higher is better.

    As in scikit-learn, clusters without any variance give 1.
    """
    measure = partial(_around_means, validity.calinski_harabasz)
    with suppress(CoincidenceError):
        return _score("Calinski-Harabasz score", measure, X, labels, noise, device)
    return 1.0


def davies_bouldin_score(
    X: Any, labels: Any, *, spread: str = "mean", noise: str = "cluster", device: str = "auto"
) -> float:
    """Return how much each cluster overlaps its most similar one, on average. Lower is better.

    A cluster's `spread` is the "mean" distance to its centre, as in scikit-learn, or the root mean
    square, "rms", as in Zaki and Meira. As in scikit-learn, clusters with one centre give 0, but
    centres that are merely within 1e-8 of each other do not.
    """
    rms = check_choice("spread", spread, ("mean", "rms")) == "rms"
    measure = partial(_around_means, partial(validity.davies_bouldin, rms=rms))
    with suppress(CoincidenceError):
        return _score("Davies-Bouldin score", measure, X, labels, noise, device)
    return 0.0


def sse(X: Any, labels: Any, *, noise: str = "cluster", device: str = "auto") -> float:
    """Return the sum of squared distances from the rows to their clusters' means."""
    return _or_nan("SSE", partial(_around_means, validity.sse), X, labels, noise, device)


def beta_cv(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: str = "cluster",
    device: str = "auto",
    **metric_params: Any,
) -> float:
    """Return the mean distance within clusters over that between them. Lower is better."""
    measure = partial(_over_pairs, validity.beta_cv)
    return _or_nan("Beta-CV", measure, X, labels, noise, device, metric, metric_params)


def normalized_cut(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: str = "cluster",
    device: str = "auto",
    **metric_params: Any,
) -> float:
    """Return the sum over clusters of the share of their distances that lead to other clusters.

    The weights are distances, not similarities, so higher is better, up to the number of clusters.
    """
    measure = partial(_over_pairs, validity.normalized_cut)
    return _or_nan("normalized cut", measure, X, labels, noise, device, metric, metric_params)


def dunn_index(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: str = "cluster",
    device: str = "auto",
    **metric_params: Any,
) -> float:
    """Return the least distance between clusters over the greatest within one. Higher is better."""
    measure = partial(_over_pairs, validity.dunn, extremes=True)
    return _or_nan("Dunn index", measure, X, labels, noise, device, metric, metric_params)


def dbcv_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    n_features: int | None = None,
    device: str = "auto",
    **metric_params: Any,
) -> float:
    """Return how much sparser the gaps between clusters are than their insides, from -1 to 1.

    This is the DBCV of Moulavi et al. (2014), which suits clusters of any shape. Noise rows and
    clusters of one row count as 0 in its mean. `n_features` is the dimension in its estimate of
    density: by default the columns of `X`, and required for precomputed distances.

    The score depends on which of several equally light spanning trees is taken, so implementations
    differ. Here tied edges go by distance, then by row. Takes O(n_samples**2 * n_features) time.
    """
    X = read_matrix(X, sparse=True)
    if n_features is None and metric == "precomputed":
        raise InputError("Precomputed distances need n_features, the dimension of the data.")
    dimension = check_integer("n_features", X.shape[1] if n_features is None else n_features, 1)
    measure = partial(dbcv, dimension=dimension)
    return _or_nan("DBCV", measure, X, labels, "exclude", device, metric, metric_params)


def _score(
    name: str,
    measure: Callable[[Space, Grouping], float],
    X: Any,
    labels: Any,
    noise: str,
    device: str,
    metric: str = "euclidean",
    metric_params: dict[str, Any] | None = None,
) -> float:
    """Measure one labelling. Scores that take no `metric_params` look at rows, not at pairs."""
    with (
        _scoring(name, X, labels, metric, metric_params or {}, noise) as (matrix, labels, chosen),
        opened(matrix, chosen, device, [labels], pairs=metric_params is not None) as space,
    ):
        return measure(space, read_grouping(space.job, labels, noise))


@contextmanager
def _scoring(
    score: str, X: Any, labels: Any, metric: str, metric_params: dict[str, Any], noise: str
) -> Iterator[tuple[Array, Array, Metric]]:
    """Read the arguments, and name the score if it turns out to be undefined."""
    chosen = read_metric(metric, metric_params=_without_hints(metric_params))
    matrix = read_matrix(X, sparse=True)
    labels = read_labels(labels, "labels", len(matrix))
    try:
        yield without_gaps(matrix, [labels], chosen, noise), labels, chosen
    except UndefinedScoreError as error:
        raise type(error)(f"The {score} is undefined: {error}.") from None


def _with_every_pair(X: Any, metric: str) -> Array:
    """Read `X`, and make sparse precomputed distances dense, if there is room."""
    matrix = read_matrix(X, sparse=True)
    if metric != "precomputed" or not is_sparse(matrix):
        return matrix
    remedy = "Pass the points with their metric, in place of sparse distances."
    require_host_room(gpu_of(matrix), 8 * len(matrix) * matrix.shape[1], remedy)
    return in_form_of(None, matrix)


def _or_nan(*arguments: Any) -> float:
    try:
        return _score(*arguments)
    except UndefinedScoreError as error:
        warnings.warn(f"{error} Returning NaN.", UndefinedMetricWarning, stacklevel=3)
        return math.nan


def _over_pairs(
    measure: Callable[..., Any], space: Space, grouping: Grouping, extremes: bool = False
) -> Any:
    validity.require_clusters(grouping.sizes)  # before the pass, which may take long
    return measure(space.job.backend, grouping, *space.group_distances([grouping], extremes))


def _around_means(measure: Callable[..., float], space: Space, grouping: Grouping) -> float:
    return measure(space.job.backend, validity.scatter(space.job.backend, space.points, grouping))


def _without_hints(metric_params: dict[str, Any]) -> dict[str, Any]:
    """Drop what scikit-learn passes on to its chunked distances."""
    return {k: v for k, v in metric_params.items() if k not in ("n_jobs", "working_memory")}
