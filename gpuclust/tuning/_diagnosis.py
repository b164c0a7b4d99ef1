"""Says in plain words why no eps works, and what to try."""

import numpy as np

from gpuclust.tuning._survey import Shares, Survey, knee

_CONCENTRATED = 0.6
"""The k-th neighbour's distance, as a share of a typical one, from which all rows look alike."""
_UNEVEN = 5.0
"""The ratio of the 90th to the 10th percentile of the k-distance that one eps cannot span."""
_FLAT = 0.25
_MUCH_NOISE = 0.25


def diagnose(survey: Survey, eps: float, min_samples: int, shares: Shares) -> tuple[str, list[str]]:
    """Return why a setting cannot be trusted, or else "" and what to know about it."""
    stability, needed = survey.stability[min_samples].at(eps), survey.needed[min_samples]
    if not (shares.n_clusters > 1 and stability >= needed):
        scores = f"stability {stability:.3f}; {needed:.3f} is needed"
        return f"No eps gives clusters that last ({scores}). {_cause(survey, min_samples)}", []
    if shares.noise_share < _MUCH_NOISE:
        return "", []
    return "", [
        f"{shares.noise_share:.0%} of the rows are noise at this eps. If they hold sparser "
        "clusters, the densities are too different for one eps: try HDBSCAN or OPTICS."
    ]


def _cause(survey: Survey, k: int) -> str:
    curve, typical = survey.k_distances[k], survey.typical_distance
    step = survey.rounded[0].step if survey.rounded else 0.0
    low, middle, high = np.quantile(curve, [0.1, 0.5, 0.9], method="nearest")
    if len(curve) < 4 * k:
        return f"{len(curve)} rows are too few for min_samples={k}. Try AgglomerativeClustering."
    if high == 0:
        return "Nearly all rows are duplicates. Check the columns, or cluster the distinct rows."
    if middle < step:
        return (
            f"Values come in steps of {step:.3g}, so a smaller eps only sorts the rows by "
            "value, and no wider gap divides them. Scale or drop the coarsest column."
        )
    if middle >= typical * _CONCENTRATED ** (1 + survey.is_squared) > 0:
        return (
            f"Distances are concentrated: the radius that holds {k} rows is "
            f"{middle / typical:.0%} of the distance between two random rows, so "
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
