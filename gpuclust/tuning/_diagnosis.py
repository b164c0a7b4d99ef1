"""Says in plain words why no eps works, and what to try."""

import math
from typing import NamedTuple

import numpy as np

_CONCENTRATED = 0.6
"""The k-th neighbour's distance, as a share of a typical one, from which all rows look alike."""
_UNEVEN = 5.0
"""The ratio of the 90th to the 10th percentile of the k-distance that one eps cannot span."""
_FLAT = 0.25
_MUCH_NOISE = 0.25


class Evidence(NamedTuple):
    """The best setting found, and the data around it."""

    min_samples: int
    k_distances: np.ndarray
    typical_distance: float
    is_squared: bool
    """Whether the metric grows with the square of a length, as cosine distance does."""
    step: float
    """That of the most coarsely rounded column, or 0."""
    stability: float
    needed: float
    n_clusters: int
    noise_share: float


def knee(curve: np.ndarray) -> tuple[int, float]:
    """Return where an ascending curve sags most below its chord, and by what share of its rise."""
    curve = curve[np.isfinite(curve)]
    if len(curve) < 2 or curve[-1] == curve[0]:
        return 0, 0.0
    sag = np.linspace(0, 1, len(curve)) - (curve - curve[0]) / (curve[-1] - curve[0])
    return int(sag.argmax()), float(sag.max())


def chance_stability(n_samples: int, min_samples: int, dimension: float, is_squared: bool) -> float:
    """Return a stability that data without clusters seldom reaches.

    On a line any chance gap cuts the data, and more rows have wider ones. Between a line and a
    plane, the bar is interpolated by the local `dimension`. Squaring doubles lengths in log eps.
    `benchmarks.tuning_quality` counts how often chance reaches the bar.
    """
    plane = max(0.6 / min_samples, 3 / min_samples**2, 0.02)
    line = max(0.5 * math.log(n_samples) / min_samples, plane)
    return max(plane * (line / plane) ** (2 - max(dimension, 1)) * (1 + is_squared), plane)


def diagnose(found: Evidence) -> str:
    """Return why the setting cannot be trusted, or "" if it can."""
    if found.n_clusters > 1 and found.stability >= found.needed:
        return ""
    return (
        f"No eps gives clusters that last (stability {found.stability:.3f}; "
        f"{found.needed:.3f} is needed). {_cause(found)}"
    )


def remarks(found: Evidence) -> list[str]:
    """Return what to know about a setting that can be trusted."""
    if diagnose(found) or found.noise_share < _MUCH_NOISE:
        return []
    return [
        f"{found.noise_share:.0%} of the rows are noise at this eps. If they hold sparser "
        "clusters, the densities are too different for one eps: try HDBSCAN or OPTICS."
    ]


def _cause(found: Evidence) -> str:
    curve, k = found.k_distances, found.min_samples
    low, middle, high = np.quantile(curve, [0.1, 0.5, 0.9], method="nearest")
    if len(curve) < 4 * k:
        return f"{len(curve)} rows are too few for min_samples={k}. Try AgglomerativeClustering."
    if high == 0:
        return "Nearly all rows are duplicates. Check the columns, or cluster the distinct rows."
    if middle < found.step:
        return (
            f"Values come in steps of {found.step:.3g}, so a smaller eps only sorts the rows by "
            "value, and no wider gap divides them. Scale or drop the coarsest column."
        )
    if middle >= found.typical_distance * _CONCENTRATED ** (1 + found.is_squared) > 0:
        return (
            f"Distances are concentrated: the radius that holds {k} rows is "
            f"{middle / found.typical_distance:.0%} of the distance between two random rows, so "
            "DBSCAN goes from all noise to one cluster with little between. Try KMeans, or reduce "
            "the data to 5 or 10 columns with UMAP or PCA and then use HDBSCAN."
        )
    if high > _UNEVEN * low:
        return (
            f"Densities are too different: the radius that holds {k} rows ranges from {low:.3g} to "
            f"{high:.3g}, leaving out the extreme tenths, and no one eps suits both. Try HDBSCAN "
            "or OPTICS, and check that the columns have comparable scales."
        )
    shape = "The k-distance curve has no elbow, and no" if knee(curve)[1] < _FLAT else "No"
    return (
        f"{shape} sparse gap divides the rows: they form one cloud, or clusters that overlap. Try "
        "KMeans or GaussianMixture, or a smaller min_samples if clusters are small or thin."
    )
