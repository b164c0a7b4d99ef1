"""The interface of the `hdbscan` package, on the exact hierarchy of `gpuclust.HDBSCAN`.

`from gpuclust import hdbscan` stands in for `import hdbscan`. The class takes the package's
parameters and counts `min_samples` its way, and predictions, soft membership and persistence follow
its formulas. `_estimator` translates the parameters, and `_formulas` holds what differs from
`gpuclust.HDBSCAN` after the fit. The functions also take a fitted `gpuclust.HDBSCAN`.
"""

from gpuclust.hdbscan._estimator import HDBSCAN
from gpuclust.hdbscan._functions import (
    all_points_membership_vectors,
    approximate_predict,
    approximate_predict_scores,
    hdbscan,
    membership_vector,
)

__all__ = [
    "HDBSCAN",
    "all_points_membership_vectors",
    "approximate_predict",
    "approximate_predict_scores",
    "hdbscan",
    "membership_vector",
]
