"""Scores of a clustering: against known classes (external) and against its own data (internal).

External scores all read one sparse contingency table. Internal ones never hold a distance matrix.
Functions with scikit-learn's names keep its definitions, and like it raise ValueError where a score
is undefined. The others then warn with the reason and return NaN.

Common arguments
----------------
X : array-like of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
labels, labels_true, labels_pred : array-like of shape (n_samples,)
    Numbers or text, on the host or on a GPU.
metric : str
    Any metric of `gpuclust.DBSCAN`. Further keywords, `p` and `w`, go to "minkowski".
noise : {"cluster", "exclude", "singletons"}
    Whether noise labels name clusters like any other, or their rows are left out, or are a cluster
    each. The noise labels are -1, and the -2 and -3 that HDBSCAN gives to rows with infinity and
    NaN. Under "exclude", `X` may hold such rows.
device : str
    "auto", "cpu", "cuda", "cuda:N" or "reference".
"""

from gpuclust.metrics._evaluate import evaluate
from gpuclust.metrics._external import (
    adjusted_mutual_info_score,
    adjusted_rand_score,
    completeness_score,
    conditional_entropy,
    contingency_matrix,
    f_measure_score,
    fowlkes_mallows_score,
    homogeneity_completeness_v_measure,
    homogeneity_score,
    maximum_matching_score,
    mutual_info_score,
    normalized_mutual_info_score,
    pair_confusion_matrix,
    pair_counts,
    pair_jaccard_score,
    purity_score,
    rand_score,
    v_measure_score,
    variation_of_information,
)
from gpuclust.metrics._internal import (
    beta_cv,
    calinski_harabasz_score,
    davies_bouldin_score,
    dbcv_score,
    dunn_index,
    normalized_cut,
    silhouette_samples,
    silhouette_score,
    silhouette_scores,
    sse,
)
from gpuclust.metrics._report import Evaluation, Score

__all__ = [
    "Evaluation",
    "Score",
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "beta_cv",
    "calinski_harabasz_score",
    "completeness_score",
    "conditional_entropy",
    "contingency_matrix",
    "davies_bouldin_score",
    "dbcv_score",
    "dunn_index",
    "evaluate",
    "f_measure_score",
    "fowlkes_mallows_score",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "maximum_matching_score",
    "mutual_info_score",
    "normalized_cut",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "pair_counts",
    "pair_jaccard_score",
    "purity_score",
    "rand_score",
    "silhouette_samples",
    "silhouette_score",
    "silhouette_scores",
    "sse",
    "v_measure_score",
    "variation_of_information",
]
