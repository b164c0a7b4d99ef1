"""What the accelerator replaces. One more name takes one more entry in `REPLACEMENTS`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

Parameters = dict[str, Any]


class UnsupportedError(ValueError):
    """Says why a call has to run on the original."""


@dataclass(frozen=True, eq=False)
class Replacement:
    """A class or function of another library, and what of ours does its work."""

    name: str
    modules: tuple[str, ...]
    """Where scripts find the name. The original is taken from the first."""
    ours: str
    """For `pkgutil.resolve_name`, such as "gpuclust:KMeans". It is imported on the first call."""
    _: KW_ONLY
    translate: Callable[[Parameters], Parameters] = dict
    """Turns the original's parameters into ours, or raises `UnsupportedError`."""
    complete: Callable[[Any, Any], None] | None = None
    """Takes a stand-in and our fitted model, and gives the first what the original's code needs."""
    private: tuple[str, ...] = ()
    """Attributes that other code reads, for which `complete` is called."""
    derived: dict[str, Callable[[Any, Any], Any]] = field(default_factory=dict)
    """Private attributes that are None until a fit. Each is made from the same two when read."""
    keywords: str = ""
    """The attribute in which the original keeps its `**kwargs`."""
    deferred: bool = False
    """Whether the modules, of which the last defines this class, wait to run until needed."""

    @property
    def path(self) -> str:
        """Such as "sklearn.cluster.KMeans"."""
        return f"{self.modules[0]}.{self.name}"


def _same_seeds(parameters: Parameters) -> Parameters:
    """Draw k-means++ seeds as scikit-learn does, however many there are."""
    is_default = (
        isinstance(init := parameters.get("init", "k-means++"), str) and init == "k-means++"
    )
    return parameters | {"init": "sequential-k-means++"} if is_default else parameters


def _complete_kmeans(model: Any, ours: Any) -> None:
    model._n_threads = 1


def _complete_minibatch(model: Any, ours: Any) -> None:
    _complete_kmeans(model, ours)
    model._counts, model._batch_size = (
        ours._counts.astype(model.cluster_centers_.dtype),
        model.batch_size,
    )
    model._n_since_last_reassign, model._random_state = ours._waited, ours._rng


def _refit(model: Any, rows: Any) -> None:
    """Fit the original to the rows that our model has kept, and keep our public attributes."""
    from gpuclust.inputs.sparse import as_matrix, is_sparse

    public = {name: value for name, value in vars(model).items() if name[0] != "_"}
    model.fit(as_matrix(rows, lambda array: array) if is_sparse(rows) else rows)
    vars(model).update(public)


def _complete_neighbors(model: Any, ours: Any) -> None:
    _refit(model, ours._fit_X)


def _complete_umap(model: Any, ours: Any) -> None:
    """Let umap-learn build its graph and index around our layout."""
    given = {"init": model.init, "n_epochs": model.n_epochs}
    model.set_params(init=model.embedding_.copy(), n_epochs=0)
    try:
        _refit(model, ours._data)
    finally:
        model.set_params(**given)


def _raw_data(model: Any, ours: Any) -> Any:
    from gpuclust.inputs.arrays import to_host
    from gpuclust.inputs.sparse import as_matrix, is_sparse

    rows = as_matrix(ours._data, to_host) if is_sparse(ours._data) else to_host(ours._data)
    return None if ours._search.is_matrix else rows


def _prediction_data(model: Any, ours: Any) -> Any:
    """Let the hdbscan package index the rows, which only its own code needs."""
    if model.prediction_data:
        model.generate_prediction_data()
    return vars(model).get("_prediction_data")


def _each(modules: tuple[str, ...], ours: str, names: str, **options: Any) -> list[Replacement]:
    """Replace some names by our own of the same spelling."""
    return [Replacement(name, modules, f"{ours}:{name}", **options) for name in names.split()]


_CLUSTER, _NEIGHBORS = ("sklearn.cluster",), ("sklearn.neighbors",)
_SCORES = """
    adjusted_mutual_info_score adjusted_rand_score calinski_harabasz_score completeness_score
    davies_bouldin_score fowlkes_mallows_score homogeneity_completeness_v_measure homogeneity_score
    mutual_info_score normalized_mutual_info_score pair_confusion_matrix rand_score
    silhouette_samples silhouette_score v_measure_score
"""
_UMAP_STATE = """
    _a _b _initial_alpha _input_distance_func _knn_dists _knn_indices _knn_search_index _metric_kwds
    _n_neighbors _raw_data _rhos _sigmas _small_data _sparse_data graph_dists_
"""
# From these the hdbscan package's own properties, pictures and other modules work on our fit.
_HDBSCAN_STATE = {
    "_condensed_tree": lambda _, ours: ours.condensed_tree_.to_numpy(),
    "_single_linkage_tree": lambda _, ours: ours.single_linkage_tree_.to_numpy(),
    "_min_spanning_tree": lambda _, ours: ours.minimum_spanning_tree_.to_numpy(),
    "_outlier_scores": lambda _, ours: ours.outlier_scores_,
    "_relative_validity": lambda _, ours: ours.relative_validity_,
    "_raw_data": _raw_data,
    "_prediction_data": _prediction_data,
}
_PREDICTIONS = """
    all_points_membership_vectors approximate_predict approximate_predict_scores membership_vector
"""

REPLACEMENTS = [
    *_each(
        _CLUSTER, "gpuclust", "AgglomerativeClustering DBSCAN HDBSCAN OPTICS SpectralClustering"
    ),
    *_each(_CLUSTER, "gpuclust", "dbscan kmeans_plusplus"),
    *_each(_CLUSTER, "gpuclust", "k_means", translate=_same_seeds),
    *_each(_CLUSTER, "gpuclust", "KMeans", translate=_same_seeds, complete=_complete_kmeans),
    *_each(
        _CLUSTER, "gpuclust", "MiniBatchKMeans", translate=_same_seeds, complete=_complete_minibatch
    ),
    *_each(("sklearn.mixture",), "gpuclust", "GaussianMixture"),
    *_each(
        _NEIGHBORS,
        "gpuclust.neighbors",
        "NearestNeighbors KNeighborsTransformer RadiusNeighborsTransformer",
        complete=_complete_neighbors,
        private=("_fit_X", "_fit_method", "_tree"),
    ),
    *_each(_NEIGHBORS, "gpuclust.neighbors", "kneighbors_graph radius_neighbors_graph"),
    *_each(("sklearn.metrics",), "gpuclust", "pairwise_distances"),
    *_each(("sklearn.metrics.cluster", "sklearn.metrics"), "gpuclust.metrics", _SCORES),
    *_each(("sklearn.metrics.cluster",), "gpuclust.metrics", "contingency_matrix"),
    *_each(
        ("hdbscan",),
        "gpuclust.hdbscan",
        "HDBSCAN",
        derived=_HDBSCAN_STATE,
        keywords="_metric_kwargs",
    ),
    *_each(("hdbscan",), "gpuclust.hdbscan", "hdbscan"),
    *_each(("hdbscan.prediction", "hdbscan"), "gpuclust.hdbscan", _PREDICTIONS),
    Replacement(
        "UMAP",
        ("umap", "umap.umap_"),
        "gpuclust:UMAP",
        complete=_complete_umap,
        private=tuple(_UMAP_STATE.split()),
        deferred=True,
    ),
]
