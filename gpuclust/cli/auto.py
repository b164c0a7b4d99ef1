"""--eps auto and --n-clusters auto: parameters that are chosen once the points are known."""

import argparse
import warnings
from typing import Any

from gpuclust.cli.estimators import AUTO

SILHOUETTE_ROWS = 20_000
"""The commands score silhouettes on a sample of this size, since the cost is quadratic."""
_STARTS = 3


def set_aside(arguments: argparse.Namespace) -> argparse.Namespace:
    """Return the arguments with a stand-in for "auto", whose parameter `choose` will set."""
    changed: dict[str, Any] = {"auto": None}
    if arguments.eps == AUTO:
        if arguments.algorithm != "dbscan" or arguments.time is not None:
            raise ValueError("--eps auto applies to dbscan without --time. Give a radius.")
        changed = {"auto": "eps", "eps": 1.0 if arguments.lat is None else "1km"}
    if arguments.n_clusters == AUTO:
        changed |= {"auto": "n_clusters", "n_clusters": 2}
    if changed["auto"] and arguments.scheduler is not None:
        raise ValueError("auto is not available with --scheduler. Run gpuclust tune on a sample.")
    return argparse.Namespace(**vars(arguments) | changed)


def choose(arguments: argparse.Namespace, estimator: Any, X: Any) -> argparse.Namespace:
    """Set the parameter that was set aside, and return the arguments as if it had been typed."""
    if arguments.auto is None:
        return arguments
    typed = (_choose_eps if arguments.auto == "eps" else _choose_k)(arguments, estimator, X)
    return argparse.Namespace(**vars(arguments) | {arguments.auto: typed})


def _choose_eps(arguments: argparse.Namespace, estimator: Any, X: Any) -> str:
    from gpuclust.cli.fitting import print_field, progress_bar
    from gpuclust.files.units import EARTH_RADIUS_KM
    from gpuclust.tuning import suggest_eps

    options = {name: getattr(estimator, name) for name in ("metric", "p", "device")}
    with progress_bar():
        found = suggest_eps(X, arguments.min_samples, **options)
    eps, typed = found.eps, f"{found.eps:g}"
    if arguments.lat is not None:
        kilometres = float(f"{eps * EARTH_RADIUS_KM:.4g}")
        eps, typed = kilometres / EARTH_RADIUS_KM, f"{kilometres:g}km"
    if not found.reliable:  # DBSCAN's labels would be of no use
        raise ValueError(
            f"{found.diagnosis} To run it regardless, the least bad setting is --eps {typed} "
            f"--min-samples {found.min_samples}."
        )
    estimator.set_params(eps=eps, min_samples=found.min_samples)
    print_field("auto", f"eps {typed} is the most stable; gpuclust tune shows the others")
    for note in found.notes:
        print_field("note", note)
    return typed


def _choose_k(arguments: argparse.Namespace, estimator: Any, X: Any) -> int:
    from gpuclust.cli.fitting import print_field, progress_bar
    from gpuclust.tuning import choose_k

    metric, is_mixture = getattr(estimator, "metric", "euclidean"), arguments.algorithm == "gmm"
    if metric not in ("euclidean", "cosine") or arguments.distance_threshold is not None:
        raise ValueError(
            "--n-clusters auto compares k-means clusterings, so it takes only --metric euclidean "
            "or cosine, and no --distance-threshold. Give a number."
        )
    with progress_bar():
        found = choose_k(
            X,
            metric=metric,
            bic=is_mixture,
            covariance_type=getattr(estimator, "covariance_type", "full"),
            n_init=_STARTS,
            random_state=arguments.random_state or 0,
            sample_size=SILHOUETTE_ROWS,
            device=arguments.device,
        )
    k, most = found.bic_k or found.k, found.trials[-1].k
    if is_mixture and k == most:
        remedy = f"Try gpuclust tune -a gmm -k 2..{2 * k}."
        warnings.warn(f"The BIC still falls at k={k}. {remedy}", stacklevel=1)
    elif not is_mixture and not found.reliable:  # the partition may still serve
        warnings.warn(found.diagnosis, stacklevel=1)
    estimator.set_params(**{"n_components" if is_mixture else "n_clusters": k})
    rule = "the BIC" if is_mixture else "the elbow and silhouette of k-means"
    print_field("auto", f"k={k} of those up to {most}, by {rule}")
    if arguments.algorithm == "kmeans" and arguments.n_init is None:
        estimator.set_params(n_init=_STARTS)  # one start often misses some of many clusters
    return k
