"""Cluster scikit-learn's handwritten digits and score the result."""

from gpuclust.cli import estimators, lib, summary
from gpuclust.cli.options import Device


class Options(Device):
    """Only the device."""


def run(options: Options) -> None:
    """Fit each estimator without the digits' names, then compare its clusters with them."""
    from sklearn.datasets import load_digits

    X, digits = load_digits(return_X_y=True)
    print(f"{len(X):,} handwritten digits of {X.shape[1]} pixels each.")
    print("Scores compare clusters with the true digits; 1 is perfect. A first run also compiles.")
    for name, estimator in (
        ("kmeans", lib.KMeans(10, n_init=10, random_state=0, device=options.device)),
        ("dbscan", lib.DBSCAN(21.5, min_samples=5, device=options.device)),
    ):
        print()
        summary.print_field("algorithm", estimators.describe(name, estimator))
        labels, seconds = summary.fit_with_progress(estimator, X)
        summary.print_fit(estimator, labels, seconds)
        summary.print_agreement(digits, labels)
