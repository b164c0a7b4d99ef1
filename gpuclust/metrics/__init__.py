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

from gpuclust.metrics._evaluate import evaluate as evaluate
from gpuclust.metrics._external import adjusted_mutual_info_score as adjusted_mutual_info_score
from gpuclust.metrics._external import adjusted_rand_score as adjusted_rand_score
from gpuclust.metrics._external import completeness_score as completeness_score
from gpuclust.metrics._external import conditional_entropy as conditional_entropy
from gpuclust.metrics._external import contingency_matrix as contingency_matrix
from gpuclust.metrics._external import f_measure_score as f_measure_score
from gpuclust.metrics._external import fowlkes_mallows_score as fowlkes_mallows_score
from gpuclust.metrics._external import (
    homogeneity_completeness_v_measure as homogeneity_completeness_v_measure,
)
from gpuclust.metrics._external import homogeneity_score as homogeneity_score
from gpuclust.metrics._external import maximum_matching_score as maximum_matching_score
from gpuclust.metrics._external import mutual_info_score as mutual_info_score
from gpuclust.metrics._external import normalized_mutual_info_score as normalized_mutual_info_score
from gpuclust.metrics._external import pair_confusion_matrix as pair_confusion_matrix
from gpuclust.metrics._external import pair_counts as pair_counts
from gpuclust.metrics._external import pair_jaccard_score as pair_jaccard_score
from gpuclust.metrics._external import purity_score as purity_score
from gpuclust.metrics._external import rand_score as rand_score
from gpuclust.metrics._external import v_measure_score as v_measure_score
from gpuclust.metrics._external import variation_of_information as variation_of_information
from gpuclust.metrics._internal import beta_cv as beta_cv
from gpuclust.metrics._internal import calinski_harabasz_score as calinski_harabasz_score
from gpuclust.metrics._internal import davies_bouldin_score as davies_bouldin_score
from gpuclust.metrics._internal import dbcv_score as dbcv_score
from gpuclust.metrics._internal import dunn_index as dunn_index
from gpuclust.metrics._internal import normalized_cut as normalized_cut
from gpuclust.metrics._internal import silhouette_samples as silhouette_samples
from gpuclust.metrics._internal import silhouette_score as silhouette_score
from gpuclust.metrics._internal import silhouette_scores as silhouette_scores
from gpuclust.metrics._internal import sse as sse
from gpuclust.metrics._report import Evaluation as Evaluation
from gpuclust.metrics._report import Score as Score

__all__ = [name for name in dir() if not name.startswith("_")]  # for help()
