"""The number of clusters, from the elbow of k-means, silhouettes and the BIC of mixtures."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from gpuclust import progress
from gpuclust.backend.interface import Array
from gpuclust.estimators._kmeans import KMeans
from gpuclust.estimators._mixture import GaussianMixture
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.parameters import InputError, check_flag, check_integer
from gpuclust.inputs.sparse import is_sparse
from gpuclust.tuning._elbows import AHEAD, bend, counts_to_try, valley_depth
from gpuclust.tuning._grid import read_axis
from gpuclust.tuning._results import Advice
from gpuclust.tuning._silhouettes import read_sample_size, silhouettes

_SHARP = 3.0
"""The least bend that is an elbow. A uniform square bends by about 2 at k=4."""
_NEAR_BEST = 0.75
_DEEP = 3.0
"""The least `valley_depth` of clusters that are more than slices of one cloud."""


class KTrial(NamedTuple):
    """One number of clusters. A score is NaN if it is undefined, or was not asked for."""

    k: int
    sse: float
    bend: float
    """How many times faster the SSE falls up to k than after it, on logarithmic axes."""
    silhouette: float
    bic: float
    labels: Array
    """Those of k-means."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class KChoice(Advice):
    """The result of `choose_k`. `int()` gives `k`, with a warning unless `reliable`."""

    k: int
    elbow_k: int | None
    silhouette_k: int | None
    bic_k: int | None
    trials: list[KTrial]
    labels: Array
    """Those of k-means at `k`."""

    def __int__(self) -> int:
        self._warn_if_unreliable()
        return self.k

    def __repr__(self) -> str:
        picks = {"elbow": self.elbow_k, "silhouette": self.silhouette_k, "BIC": self.bic_k}
        votes = ", ".join(f"{name}: {k}" for name, k in picks.items() if k) or "no criterion"
        best = next(trial for trial in self.trials if trial.k == self.k)
        return self._text(f"k={self.k} ({votes})", self.trials, best)


def choose_k(
    X: Any,
    k: Iterable[int] | None = None,
    *,
    metric: str = "euclidean",
    bic: bool = False,
    covariance_type: str = "full",
    n_init: int = 3,
    random_state: Any = 0,
    sample_size: int | None = None,
    device: str = "auto",
) -> KChoice:
    """Fit k-means for each `k`, and recommend one that two criteria support.

    That is a sharp elbow of the SSE whose silhouette is near the best, or else the least BIC where
    the elbow or the best silhouette agrees. The density must also dip between the clusters.
    Otherwise the result is not `reliable`, and holds the best mean rank. All silhouettes share one
    pass over the pairs.

    Parameters
    ----------
    k : iterable of int, default=None
        None means 1 to 15, and the values around a later bend, up to 100, in Ward's tree of a
        sample. The curve always starts at 1, and its last value cannot be an elbow.
    metric : {"euclidean", "cosine"}, default="euclidean"
    bic : bool, default=False
        Also fit a `GaussianMixture` of this `covariance_type` for each `k`. Needs dense rows.
    n_init, random_state
        As in `KMeans`. A poor start looks like an elbow, so several are the default.
    """
    n = len(read_matrix(X, sparse=True))
    asked = counts_to_try(X, metric) if k is None else k
    counts = sorted({1, *read_axis("k", asked, lambda name, x: check_integer(name, x, 1))})
    if len(counts) < 3 or counts[-1] > n:
        raise InputError(
            f"k must hold at least two values from 2 to the {n} rows of X, such as range(2, 11), "
            f"got {asked!r}."
        )
    if check_flag("bic", bic) and (is_sparse(X) or metric != "euclidean"):
        raise InputError("bic=True needs dense rows and metric='euclidean'. Pass bic=False.")
    sample_size = read_sample_size(sample_size)
    shared = {"n_init": n_init, "random_state": random_state, "device": device}

    def kmeans(count: int) -> KMeans:
        with progress.reporting(None), warnings.catch_warnings():
            # To try more clusters than there are distinct rows is no mistake here.
            warnings.filterwarnings("ignore", "Number of distinct", ConvergenceWarning)
            return KMeans(count, metric=metric, **shared).fit(X)

    models, bics = [], np.full(len(counts), math.nan)
    for i, count in enumerate(counts):
        with progress.reporting(None):
            if bic:
                mixture = GaussianMixture(count, covariance_type=covariance_type, **shared)
                bics[i] = mixture.fit(X).bic(X)
        models.append(kmeans(count))
        progress.report("numbers of clusters", i + 1, len(counts))
    labellings, sse = [model.labels_ for model in models], [model.inertia_ for model in models]
    scores, notes = silhouettes(X, labellings, sample_size, metric=metric, device=device)
    bends = _bends(counts, sse, lambda count: kmeans(min(count, n)).inertia_)
    columns = counts, sse, bends, scores, bics.tolist(), labellings
    trials = [KTrial(*row) for row in zip(*columns, strict=True)]

    sharpest, widest, likeliest = (_top(trials, name) for name in ("bend", "silhouette", "bic"))
    elbow = sharpest if sharpest and sharpest.bend >= _SHARP else None
    agreed = _agreed(elbow, widest, likeliest)
    best = agreed or _best_ranked(trials)
    if agreed is None:
        diagnosis = _diagnose(elbow, widest, counts[-1])
    else:
        diagnosis = "" if valley_depth(X, best.labels, metric) >= _DEEP else _no_valley(best.k)
    return KChoice(
        k=best.k,
        elbow_k=elbow.k if elbow else None,
        silhouette_k=widest.k if widest else None,
        bic_k=likeliest.k if likeliest else None,
        trials=trials,
        labels=best.labels,
        diagnosis=diagnosis,
        notes=notes,
        metric=metric,
        device=models[-1].device_,
    )


def _bends(counts: list[int], sse: list[float], fit: Callable[[int], float]) -> list[float]:
    """Return each trial's bend. An elbow is measured again with its neighbours, which `fit` gives.

    A slope across a gap in the range may owe its fall to any k in the gap, and one that the end of
    the range cuts short depends on the luck of one fit.
    """
    known = dict(zip(counts, sse, strict=True))
    while True:
        bends = {count: bend(known, count) for count in counts[1:-1]}
        k = max(bends, key=bends.__getitem__)
        missing = {k - 1, k + AHEAD} - known.keys()
        if bends[k] < _SHARP or not missing:
            return [math.nan, *bends.values(), math.nan]
        known |= {count: fit(count) for count in missing}


def _merits(trials: list[KTrial], name: str) -> np.ndarray:
    return np.array([getattr(trial, name) for trial in trials]) * (-1 if name == "bic" else 1)


def _top(trials: list[KTrial], name: str) -> KTrial | None:
    merits = _merits(trials, name)
    return None if np.isnan(merits).all() else trials[np.nanargmax(merits)]


def _agreed(elbow: KTrial | None, widest: KTrial | None, likeliest: KTrial | None) -> KTrial | None:
    if elbow and widest and elbow.silhouette >= _NEAR_BEST * widest.silhouette > 0:
        return elbow
    # The end of the range, where there is no bend, wins only because nothing lies beyond it.
    if likeliest and (likeliest is elbow or likeliest is widest) and not math.isnan(likeliest.bend):
        return likeliest
    return None


def _best_ranked(trials: list[KTrial]) -> KTrial:
    merits = [_merits(trials, name) for name in ("bend", "silhouette", "bic")]
    return trials[rankdata(np.nan_to_num(merits, nan=-np.inf), axis=1).sum(axis=0).argmax()]


def _no_valley(k: int) -> str:
    return (
        f"The scores point to k={k}, but the rows between these clusters are not clearly sparser "
        "than at their centres. They may be slices of one long, skewed or rounded cloud, or hold "
        "too few rows to tell. Check the columns' scales, or take the k that suits your purpose."
    )


def _diagnose(elbow: KTrial | None, widest: KTrial | None, most: int) -> str:
    if elbow and widest:
        return (
            f"The criteria disagree: the elbow is at k={elbow.k} and the best silhouette at "
            f"k={widest.k}. Clusters may be nested. Look at both, or at a dendrogram."
        )
    return (
        f"The SSE has no elbow up to k={most}, so no number of clusters stands out: the rows form "
        "one cloud, or clusters that overlap, are not round, or are more numerous. Widen the "
        "range, try HDBSCAN, or take the k that suits your purpose."
    )
