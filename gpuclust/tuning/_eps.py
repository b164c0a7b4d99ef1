"""The k-distance curve, and an eps for DBSCAN."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust.algorithms.density.core_distances import core_distances
from gpuclust.backend.interface import Array
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.parameters import check_integer
from gpuclust.tuning._diagnosis import diagnose
from gpuclust.tuning._min_samples import MinSamplesRules, suggest_min_samples
from gpuclust.tuning._results import Advice
from gpuclust.tuning._survey import Survey, degrees_of_freedom, searchable

_RANGES = 4
_RIVAL = 0.5
"""The share of the greatest stability from which a finer clustering is worth a note."""


class EpsCandidate(NamedTuple):
    """An eps, and what DBSCAN gives there. From `low` to `high` the clusters are much the same."""

    rule: str
    """Either "stable", for a stable range of the spanning tree, or "knee"."""
    eps: float
    low: float
    high: float
    stability: float
    n_clusters: int
    noise_share: float
    largest_share: float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class EpsSuggestion(Advice):
    """The result of `suggest_eps`. `float()` gives `eps`, with a warning unless `reliable`."""

    eps: float
    min_samples: int
    candidates: list[EpsCandidate]
    """The suggested one first, then the other stable ranges, then the knee."""
    min_samples_rules: MinSamplesRules
    k_distances: np.ndarray
    labels: Array
    """DBSCAN's labels at `eps` and `min_samples`."""

    def __float__(self) -> float:
        self._warn_if_unreliable()
        return self.eps

    def __repr__(self) -> str:
        choice = f"eps={self.eps:g}, min_samples={self.min_samples}"
        return self._text(choice, self.candidates, self.candidates[0])


def k_distances(
    X: Any,
    min_samples: int = 5,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    sort: bool = True,
    device: str = "auto",
) -> Array:
    """Return each row's distance to its `min_samples`-th nearest row, itself included.

    That is the least eps at which the row is a core point. The float64 result ascends, or is in
    the order of the rows if `sort` is false. Memory does not grow with `min_samples`.
    """
    chosen, k = read_metric(metric, p, metric_params), check_integer("min_samples", min_samples, 1)
    with searchable(read_matrix(X, sparse=True), chosen, k, device) as ((job, _, points), index):
        reduced = core_distances(job.backend, index, len(points), points, k).reduced
        distances = chosen.from_reduced(job.backend, reduced)
        return job.give(job.backend.xp.sort(distances) if sort else distances)


def suggest_eps(
    X: Any,
    min_samples: int | None = None,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    device: str = "auto",
) -> EpsSuggestion:
    """Suggest the eps at which DBSCAN's clusters tell the most and change the least.

    Every eps is scored by how far it can move before the clusters change, times the entropy of the
    cluster sizes, discounted for noise. If the best score is one that structureless data reaches,
    the result is not `reliable`, and its `diagnosis` says why. `min_samples` defaults to that of
    `suggest_min_samples`. Time and memory are those of an HDBSCAN fit.

    Examples
    --------
    >>> found = suggest_eps([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]], min_samples=2)
    >>> found.reliable, found.labels
    (True, array([0, 0, 0, 1, 1, 1]))
    """
    chosen, matrix = read_metric(metric, p, metric_params), read_matrix(X, sparse=True)
    rules = suggest_min_samples(len(matrix), degrees_of_freedom(matrix, chosen))
    k = rules.default if min_samples is None else check_integer("min_samples", min_samples, 1)
    with searchable(matrix, chosen, k, device) as (data, index):
        survey = Survey(data, index, [k], matrix)
        stability = survey.stability[k]
        proposals = [
            ("stable", survey.tidy(eps, k), low, high)
            for eps, low, high in stability.ranges(_RANGES)
        ]
        proposals.append(("knee", survey.knee(k), math.nan, math.nan))
        labellings = survey.labels([(proposal[1], k) for proposal in proposals])
        candidates = [
            EpsCandidate(*proposal, stability.at(proposal[1]), *survey.shares(labels))
            for proposal, labels in zip(proposals, labellings, strict=True)
        ]
        diagnosis, notes = diagnose(survey, candidates[0].eps, k, survey.shares(labellings[0]))
        return EpsSuggestion(
            eps=candidates[0].eps,
            min_samples=k,
            candidates=candidates,
            min_samples_rules=rules,
            k_distances=survey.k_distances[k],
            labels=data.job.give(labellings[0]),
            diagnosis=diagnosis,
            notes=notes + ([] if diagnosis else _finer(candidates)),
            metric=getattr(metric, "__name__", metric),
            device=data.job.backend.name,
        )


def _finer(candidates: list[EpsCandidate]) -> list[str]:
    """Name a rival that breaks up the largest cluster. Stability cannot tell which is meant."""
    best, others = candidates[0], candidates[1:-1]
    rivals = [other for other in others if other.stability >= _RIVAL * best.stability]
    finest = min(rivals, key=lambda rival: rival.largest_share, default=best)
    if finest.largest_share > best.largest_share / 2:
        return []
    return [
        "This eps may merge clusters that touch or are nested. Its largest holds "
        f"{best.largest_share:.0%} of the rows, but a smaller eps that is stable too gives "
        f"{finest.n_clusters} clusters of at most {finest.largest_share:.0%}. Compare the "
        "candidates, or try HDBSCAN or KMeans."
    ]
