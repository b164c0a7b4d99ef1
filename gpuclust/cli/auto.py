"""-a auto, --eps auto and --n-clusters auto: what is chosen once the points are known."""

import warnings
from typing import Any

from gpuclust.cli import lib
from gpuclust.cli.estimators import AUTO, Parameters
from gpuclust.cli.options import whole_numbers
from gpuclust.cli.summary import print_field, print_notes, progress_bar

SILHOUETTE_ROWS = 20_000
"""The commands score silhouettes on a sample of this size, since the cost is quadratic."""
_STARTS = 3


def print_choice(model: Any, prepared: "lib.Prepared", embed: object) -> None:
    """Print what `AutoCluster` chose and why, and its other levels. `embed` is as it was typed."""
    print_field("auto", model.explanation_)
    if len(model.levels_) > 1:
        counts = ", ".join(str(count) for count in model.levels_.max(axis=1) + 1)
        print_field("levels", f"{counts} clusters; -k asks for a number")
    steps = prepared.preparation.representation
    if embed is None and steps is not None and steps.embed == "tfidf":
        print_notes(['MiniLM finds far better topics than TF-IDF: pip install ".[sentences]"'])


def choose_eps(prepared: "lib.Prepared", keywords: dict[str, Any]) -> str:
    """Set eps and min_samples among DBSCAN's `keywords`, and return eps as a user would type it."""
    options = {name: keywords[name] for name in ("metric", "p", "device") if name in keywords}
    scale = prepared.scaling and f"--scale {prepared.scaling.scale}"
    with progress_bar():
        found = lib.tuning.suggest_eps(prepared.X, keywords.get("min_samples"), **options)
    eps, typed = found.eps, f"{found.eps:g}"
    if prepared.preparation.lat is not None:
        kilometres = float(f"{eps * lib.units.EARTH_RADIUS_KM:.4g}")
        eps, typed = kilometres / lib.units.EARTH_RADIUS_KM, f"{kilometres:g}km"
    if not found.reliable:  # DBSCAN's labels would be of no use
        raise ValueError(
            f"{found.diagnosis} To run it regardless, the least bad setting is --eps {typed} "
            f"--min-samples {found.min_samples}." + f" Any such eps needs {scale}." * bool(scale)
        )
    keywords.update(eps=eps, min_samples=found.min_samples)
    print_field("auto", f"eps {typed} is the most stable; gpuclust tune shows the others")
    print_notes(found.notes)
    if scale:
        print_field("repeat", f"with --eps {typed} {scale}")
    return typed


def choose_n_clusters(X: Any, parameters: Parameters, keywords: dict[str, Any]) -> int:
    """Set the number of clusters among the estimator's `keywords`, and return it."""
    metric, is_mixture = keywords.get("metric", "euclidean"), parameters.algorithm == "gmm"
    if metric not in ("euclidean", "cosine") or parameters.distance_threshold is not None:
        raise ValueError(
            f"--n-clusters {parameters.n_clusters} compares k-means clusterings, so it takes only "
            "--metric euclidean or cosine, and no --distance-threshold. Give a number."
        )
    asked = None if parameters.n_clusters == AUTO else whole_numbers(str(parameters.n_clusters))
    with progress_bar():
        found = lib.tuning.choose_k(
            X,
            asked,
            metric=metric,
            bic=is_mixture,
            covariance_type=parameters.covariance_type or "full",
            n_init=_STARTS,
            random_state=parameters.random_state or 0,
            sample_size=SILHOUETTE_ROWS,
            device=keywords["device"],
        )
    k, most = found.bic_k or found.k, found.trials[-1].k
    if asked and k not in asked:  # the search always starts at 1
        trials = [trial for trial in found.trials if trial.k in asked]
        k = min(trials, key=lambda trial: trial.bic if is_mixture else trial.k).k
    if is_mixture and k == most:
        remedy = f"Try gpuclust tune -a gmm -k 2..{2 * k}."
        warnings.warn(f"The BIC still falls at k={k}. {remedy}", stacklevel=1)
    elif not is_mixture and not found.reliable:  # the partition may still serve
        warnings.warn(found.diagnosis, stacklevel=1)
    keywords["n_components" if is_mixture else "n_clusters"] = k
    rule = "the BIC" if is_mixture else "the elbow and silhouette of k-means"
    tried = parameters.n_clusters if asked else f"those up to {most}"
    print_field("auto", f"k={k} of {tried}, by {rule}")
    if parameters.algorithm == "kmeans":
        keywords.setdefault("n_init", _STARTS)  # one start often misses some of many clusters
    return k
