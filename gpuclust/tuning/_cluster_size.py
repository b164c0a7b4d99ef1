"""HDBSCAN's `min_cluster_size`, from how long each selection of clusters lasts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface import Array
from gpuclust.estimators._hdbscan import HDBSCAN
from gpuclust.inputs.arrays import read_matrix, to_host
from gpuclust.inputs.parameters import check_integer
from gpuclust.metrics import adjusted_rand_score
from gpuclust.metrics._labels import read_labels
from gpuclust.tuning._eps import suggest_eps
from gpuclust.tuning._grid import read_axis
from gpuclust.tuning._results import Advice
from gpuclust.tuning._silhouettes import read_sample_size, silhouettes

_SMALLEST = 5
_LASTING = 0.9
_FEWEST_PAIRS_APART = 0.1


class SizeTrial(NamedTuple):
    """One setting. A score is NaN if it is undefined, or was not asked for."""

    min_cluster_size: int
    min_samples: int
    n_clusters: int
    noise_share: float
    largest_share: float
    stability: float
    """The adjusted Rand score against the clusters at twice the size. It is 0 if under a tenth of
    all pairs of rows lie in different clusters."""
    labels: Array
    silhouette: float = math.nan
    """Of the rows that have a cluster."""
    adjusted_rand: float = math.nan


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SizeChoice(Advice):
    """The result of `choose_min_cluster_size`. `model` is HDBSCAN fitted with the `best` trial."""

    best: SizeTrial
    trials: list[SizeTrial]
    model: HDBSCAN

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_dict().items() if name != "model"}

    def __repr__(self) -> str:
        size, count = self.best[:2]
        return self._text(f"min_cluster_size={size}, min_samples={count}", self.trials, self.best)


def choose_min_cluster_size(
    X: Any,
    min_cluster_size: int | Iterable[int] | None = None,
    min_samples: int | Iterable[int] | None = None,
    *,
    truth: Any = None,
    metric: str = "euclidean",
    metric_params: dict[str, Any] | None = None,
    sample_size: int | None = None,
    device: str = "auto",
) -> SizeChoice:
    """Recommend the size at which HDBSCAN's clusters change least when it doubles.

    Ties go to the smallest setting. Slices of one cloud can last too, so the result is `reliable`
    only if `suggest_eps` also finds sparse gaps. That takes one spanning tree, and so does each
    `min_samples`. The sizes take no further search.

    Parameters
    ----------
    min_cluster_size : int or iterable of int, default=None
        None means 5, 10, 20 and so on, up to half of the rows.
    min_samples : int or iterable of int, default=None
        None means 0.5% of the rows, but from 5 to 10.
    truth : array-like of shape (n_samples,), default=None
        Known classes, which are scored against and choose nothing. Noise counts as one cluster.
    """
    n = len(read_matrix(X, sparse=True))
    if min_cluster_size is None:
        min_cluster_size = [_SMALLEST << i for i in range((n // 2 // _SMALLEST or 1).bit_length())]
    if min_samples is None:
        min_samples = min(max(_SMALLEST, round(n / 200)), 10, n)
    sizes = read_axis("min_cluster_size", min_cluster_size, lambda k, x: check_integer(k, x, 2))
    counts = read_axis("min_samples", min_samples, lambda k, x: check_integer(k, x, 1))
    truth = None if truth is None else read_labels(truth, "truth", n)
    sample_size = read_sample_size(sample_size)
    shared: dict[str, Any] = {"metric": metric, "device": device}

    trials, models = list[SizeTrial](), {}
    for count in counts:
        models[count] = HDBSCAN(sizes[0], count, metric_params=metric_params, **shared).fit(X)
        trials += _trials(models[count], sizes)
    labellings = [trial.labels for trial in trials]
    options = shared | (metric_params or {})
    scores, notes = silhouettes(X, labellings, sample_size, noise="exclude", **options)
    for i, (labels, score) in enumerate(zip(labellings, scores, strict=True)):
        rand = math.nan if truth is None else adjusted_rand_score(truth, labels, device=device)
        trials[i] = trials[i]._replace(silhouette=score, adjusted_rand=rand)

    best = max(trials, key=lambda trial: trial.stability)
    if best.stability < _LASTING:
        diagnosis = (
            "No clusters last when min_cluster_size doubles. Check the columns and their scales, "
            "reduce wide rows with UMAP or PCA, or use k-means."
        )
    elif suggest_eps(X, metric_params=metric_params, **shared).reliable:
        diagnosis = ""
    else:
        diagnosis = (
            "These clusters last when min_cluster_size doubles, but no one radius separates them. "
            "They are either of very unlike density, or slices of one cloud: look at a map."
        )
    model = models[best.min_samples].reselect(min_cluster_size=best.min_cluster_size)
    return SizeChoice(
        best=best,
        trials=trials,
        model=model,
        diagnosis=diagnosis,
        notes=notes,
        metric=getattr(metric, "__name__", metric),
        device=model.device_,
    )


def _trials(model: HDBSCAN, sizes: list[int]) -> list[SizeTrial]:
    needed, labels, trials = sorted({*sizes, *(2 * size for size in sizes)}), {}, []
    for i, _ in progress.slices("cluster sizes", len(needed), 1):
        labels[needed[i]] = model.reselect(min_cluster_size=needed[i]).labels_
    for size in sizes:
        own = to_host(labels[size])
        shares = np.bincount(own[own >= 0]) / len(own)
        is_split = shares.sum() ** 2 - shares @ shares >= _FEWEST_PAIRS_APART
        stability = adjusted_rand_score(own, to_host(labels[2 * size]), device="cpu") * is_split
        facts = len(shares), float(np.mean(own < 0)), float(shares.max(initial=0)), float(stability)
        trials.append(SizeTrial(size, int(model.min_samples or 0), *facts, labels[size]))
    return trials
