"""Runs each method of a study with parameters that are tuned without the truth."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gpuclust.estimators._auto import METRICS, AutoCluster
from gpuclust.estimators._dbscan import DBSCAN
from gpuclust.estimators._hdbscan import HDBSCAN
from gpuclust.estimators._kmeans import KMeans
from gpuclust.files.places import in_space
from gpuclust.files.units import EARTH_RADIUS_KM
from gpuclust.inputs.arrays import to_host
from gpuclust.study._findings import Judgement
from gpuclust.text import assign_noise
from gpuclust.tuning import EpsSuggestion, KChoice, choose_k, suggest_eps
from gpuclust.tuning._elbows import counts_to_try
from gpuclust.tuning._silhouettes import silhouettes

SCORED_ROWS = 10_000
"""Silhouettes of more rows come from a sample of so many."""
_MOST_CLUSTERS = 20
_MIN_SAMPLES = 10
_STARTS = 3
_SMALLEST_SHARES = (0.005, 0.01, 0.02)


class Fit(NamedTuple):
    """A method's labels for the points. The seconds include its tuning."""

    method: str
    parameters: str
    labels: np.ndarray
    seconds: float
    estimator: Any
    advice: EpsSuggestion | KChoice | Judgement | None = None


def dbscan(X: Any, metric: str, device: str) -> Fit:
    """Run DBSCAN with the eps of `suggest_eps`."""
    start = time.perf_counter()
    found = suggest_eps(X, metric=metric, device=device)
    eps = f"{found.eps * EARTH_RADIUS_KM:.4g}km" if metric == "haversine" else f"{found.eps:g}"
    parameters = f"eps={eps}, min_samples={found.min_samples}"
    model = DBSCAN(found.eps, min_samples=found.min_samples, metric=metric, device=device)
    return Fit(
        "DBSCAN", parameters, to_host(found.labels), time.perf_counter() - start, model, found
    )


def hdbscan(X: Any, metric: str, device: str) -> Fit:
    """Run HDBSCAN, and keep the `min_cluster_size` whose clusters have the greatest `merit`."""
    start, n = time.perf_counter(), X.shape[0]
    sizes = sorted({max(5, round(share * n)) for share in _SMALLEST_SHARES})
    min_samples = min(_MIN_SAMPLES, sizes[0])
    model = HDBSCAN(sizes[0], min_samples, metric=metric, device=device).fit(X)
    labellings = [to_host(model.reselect(min_cluster_size=size).labels_) for size in sizes]
    scores, _ = silhouettes(
        X, labellings, SCORED_ROWS, metric=metric, noise="exclude", device=device
    )
    best = int(np.argmax([merit(*pair) for pair in zip(scores, labellings, strict=True)]))
    parameters = f"min_cluster_size={sizes[best]}, min_samples={min_samples}"
    chosen = clone(model).set_params(min_cluster_size=sizes[best])
    return Fit("HDBSCAN", parameters, labellings[best], time.perf_counter() - start, chosen)


def kmeans(X: Any, metric: str, k: Iterable[int] | None, random_state: int, device: str) -> Fit:
    """Run k-means with the k of `choose_k`."""
    start = time.perf_counter()
    points = in_space(X) if metric == "haversine" else X
    metric = "cosine" if metric == "cosine" else "euclidean"
    if k is None:
        k = counts_to_try(points, metric, min(_MOST_CLUSTERS, X.shape[0] // 2))
    choice = choose_k(
        points,
        k,
        metric=metric,
        n_init=_STARTS,
        random_state=random_state,
        sample_size=SCORED_ROWS,
        device=device,
    )
    labels = to_host(choice.labels)
    model = KMeans(
        choice.k, metric=metric, n_init=_STARTS, random_state=random_state, device=device
    )
    return Fit("k-means", f"k={choice.k}", labels, time.perf_counter() - start, model, choice)


def auto(X: Any, metric: str, random_state: int, device: str) -> list[Fit]:
    """Run `AutoCluster`, if it has the metric."""
    if metric not in METRICS:
        return []
    start = time.perf_counter()
    model = AutoCluster(metric=metric, random_state=random_state, device=device).fit(X)
    judgement = Judgement(bool(model.reliable_), model.explanation_)
    labels, seconds = to_host(model.labels_), time.perf_counter() - start
    return [Fit("AutoCluster", model.method_, labels, seconds, clone(model), judgement)]


def without_noise(fit: Fit, X: Any, metric: str, device: str) -> Fit:
    """Return the fit with each noise row assigned to its nearest cluster."""
    start = time.perf_counter()
    labels = assign_noise(X, fit.labels, metric=metric, device=device)
    seconds = fit.seconds + time.perf_counter() - start
    return Fit(f"{fit.method}, noise assigned", fit.parameters, labels, seconds, fit.estimator)


def merit(silhouette: float, labels: np.ndarray) -> float:
    """Return the clustered rows' silhouette, times the share of pairs in different clusters.

    The silhouette alone prefers one cluster with a few outliers, or a few cores amid noise.
    """
    shares = np.bincount(labels[labels >= 0]) / len(labels)
    told_apart = shares.sum() ** 2 - shares @ shares
    return -1.0 if np.isnan(silhouette) else float(silhouette * told_apart)
