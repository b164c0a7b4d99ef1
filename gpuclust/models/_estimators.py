"""What is stored of each estimator.

In shapes, n counts the fitted rows, d their columns and k the clusters.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_matrix
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import NotFittedError

import gpuclust
from gpuclust import neighbors
from gpuclust.estimators._base import Estimator
from gpuclust.estimators._hdbscan_search import Search
from gpuclust.hierarchy.condensing import CondensedTree
from gpuclust.hierarchy.reachability import Hierarchy
from gpuclust.hierarchy.selection import Selection
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.incomplete import Kept
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import InputError, check_choice
from gpuclust.models._schema import Field, Schema, from_record, require, to_record
from gpuclust.neighbors._base import restore_neighbors

_COMMON = {
    "n_features": Field("n_features_in_", int, "d"),
    "feature_names": Field("feature_names_in_", list, "d", optional=True),
    "fitted_on": Field("device_", str),
}
_LABELLED = _COMMON | {"labels": Field("labels_", "integers", "n")}
_DENSITY = _LABELLED | {"core_indices": Field("core_sample_indices_", "integers", "c", below="n")}
_CENTERS = _LABELLED | {
    "centers": Field("cluster_centers_", "floats", "kd"),
    "metric": Field("_metric_name", str),
    "inertia": Field("inertia_", float),
    "n_iter": Field("n_iter_", int),
}
_MINIBATCH = _CENTERS | {
    "labels": Field("labels_", "integers", "n", optional=True),
    "n_iter": Field("n_iter_", int, optional=True),
    "n_steps": Field("n_steps_", int),
    "inertia": Field("inertia_", float, optional=True),
    "center_weights": Field("_counts", "floats", "k"),
    "rows_since_reassignment": Field("_waited", int),
    "generator": Field("_rng", np.random.RandomState),
}
_DBSCAN = _DENSITY | {
    "core_rows": Field("components_", "rows", "cd"),
    "metric": Field("_metric", Metric),
    "reduced_eps": Field("_limit", float),
}
# m counts the rows that took part, e the edges between them and t the condensed tree's clusters.
_HDBSCAN = _LABELLED | {
    "rows": Field("_data", "rows", "nd"),
    "metric": Field("_search.metric", Metric),
    "min_samples": Field("_search.min_samples", int),
    "alpha": Field("_search.alpha", float),
    "probabilities": Field("probabilities_", "floats", "n"),
    "outlier_scores": Field("outlier_scores_", "floats", "n"),
    "core_distances": Field("core_distances_", "floats", "n"),
    "persistence": Field("cluster_persistence_", "floats", "k"),
    "centroids": Field("centroids_", "floats", "kd", optional=True),
    "medoids": Field("medoids_", "floats", "kd", optional=True),
    "labels_if_left_out": Field("_kept.fallback", "integers", "n"),
    "member_indices": Field("_kept.rows", "integers", "m", below="n"),
    "member_weights": Field("_hierarchy.weights", "floats", "m", optional=True),
    "member_core_distances": Field("_hierarchy.core", "floats", "m"),
    "member_reduced_core_distances": Field("_core", "floats", "m"),
    "edge_starts": Field("_hierarchy.first", "integers", "e", below="m"),
    "edge_ends": Field("_hierarchy.second", "integers", "e", below="m"),
    "edge_heights": Field("_hierarchy.heights", "floats", "e"),
    "node_parents": Field("_tree.parents", "integers", "t", below="t", least=-1),
    "node_births": Field("_tree.births", "floats", "t"),
    "node_deaths": Field("_tree.deaths", "floats", "t"),
    "node_sizes": Field("_tree.sizes", "floats", "t"),
    "node_stabilities": Field("_tree.stabilities", "floats", "t"),
    "member_nodes": Field("_tree.homes", "integers", "m", below="t"),
    "member_exit_heights": Field("_tree.exits", "floats", "m"),
    "member_labels": Field("_selection.labels", "integers", "m", below="k", least=-1),
    "cluster_nodes": Field("_selection.clusters", "integers", "k", below="t"),
    "cluster_heights": Field("_selection.reaches", "floats", "k"),
}
_OPTICS = _LABELLED | {
    "ordering": Field("ordering_", "integers", "n", below="n"),
    "reachability": Field("reachability_", "floats", "n"),
    "core_distances": Field("core_distances_", "floats", "n"),
    "predecessors": Field("predecessor_", "integers", "n", below="n", least=-1),
    "cluster_spans": Field("cluster_hierarchy_", "integers", "s2", optional=True),
}
_AGGLOMERATIVE = _LABELLED | {
    "n_clusters": Field("n_clusters_", int),
    "n_leaves": Field("n_leaves_", int, "n"),
    "n_connected_components": Field("n_connected_components_", int),
    "children": Field("children_", "integers", "e2"),
    "heights": Field("distances_", "floats", "e"),
}
_DIANA = _LABELLED | {
    "n_clusters": Field("n_clusters_", int),
    "diameters": Field("diameters_", "floats", "s"),
    "linkage": Field("linkage_", "floats", "e4", optional=True),
    "divisive_coefficient": Field("divisive_coefficient_", float, optional=True),
}
_LEIDEN = _LABELLED | {
    "n_clusters": Field("n_clusters_", int),
    "modularity": Field("modularity_", float),
    "levels": Field("levels_", "integers", "ln", below="n"),
    "level_modularities": Field("level_modularities_", "floats", "l"),
    "recall": Field("recall_", float, optional=True),
    "rows": Field("_data", "rows", "nd", optional=True),
    "metric": Field("_metric", Metric, optional=True),
    "n_neighbors": Field("_k", int),
}
_AUTO = _LABELLED | {
    "n_clusters": Field("n_clusters_", int, "k"),
    "reliable": Field("reliable_", bool),
    "explanation": Field("explanation_", str),
    "method": Field("method_", str),
    "metric": Field("metric_", str),
    "levels": Field("levels_", "integers", "ln", below="n", least=-1),
    "level": Field("level_", int),
    "rows": Field("_data", "rows", "nd"),
    "reduced_reaches": Field("_reaches", "floats", "k"),
}
_SPECTRAL = _LABELLED | {"affinities": Field("affinity_matrix_", "rows", "nn")}
_MIXTURE = _COMMON | {
    "weights": Field("weights_", "floats", "k"),
    "means": Field("means_", "floats", "kd"),
    # These three take their shape from covariance_type, and every use checks it.
    "covariances": Field("covariances_", "floats"),
    "precisions": Field("precisions_", "floats"),
    "precision_factors": Field("precisions_cholesky_", "floats"),
    "converged": Field("converged_", bool),
    "n_iter": Field("n_iter_", int),
    "lower_bound": Field("lower_bound_", float),
    "lower_bounds": Field("lower_bounds_", list),
}
_DEC = _LABELLED | {
    "centers": Field("cluster_centers_", "floats", "kz"),
    "mean": Field("mean_", "floats", "d"),
    "scale": Field("scale_", float),
    "layer_matrices": Field("coefs_", list, "l"),
    "layer_biases": Field("intercepts_", list, "l"),
    "n_iter": Field("n_iter_", int),
    "converged": Field("converged_", bool),
}
# m counts the rows that were laid out, which with `unique` are fewer.
_UMAP = _COMMON | {
    "rows": Field("_data", "rows", "nd"),
    "places": Field("embedding_", "floats", "nz"),
    "graph": Field("graph_", "rows", "mm"),
    "metric": Field("_metric", Metric),
    "n_neighbors": Field("_k", int),
    "unit": Field("_unit", float),
    "recall": Field("recall_", float, optional=True),
}
_NEIGHBORS = _COMMON | {"rows": Field("_fit_X", "rows", "nd"), "metric": Field("_metric", Metric)}


def _finish_kmeans(model: Any) -> None:
    check_choice("metric", model._metric_name, ("euclidean", "cosine"))
    model._n_features_out = len(model.cluster_centers_)


def _finish_hdbscan(model: Any) -> None:
    model._data = read_matrix(model._data, sparse=True)
    first, second, _, core, _ = model._hierarchy
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(core),) * 2)
    spans = len(first) == len(core) - 1 and connected_components(graph, directed=False)[0] == 1
    require(spans, "the edges are no spanning tree")
    parents = model._tree.parents[1:]
    require(((parents >= 0) & (parents <= np.arange(len(parents)))).all(), "the nodes are no tree")
    require(model._search.min_samples >= 1, "min_samples is below 1")


def _finish_leiden(model: Any) -> None:
    n = len(model.labels_)
    require(1 <= model._k <= n, "n_neighbors is out of range")
    if model._metric is None:
        require(model.n_features_in_ == n, "the graph is not square")
    else:
        model._data = read_matrix(model._data, sparse=True)


def _finish_auto(model: Any) -> None:
    check_choice("metric", model.metric_, ("euclidean", "cosine", "haversine"))
    model._data = read_matrix(model._data, sparse=True)
    require(0 <= model.level_ < len(model.levels_), "level is out of range")
    require(model.levels_[model.level_].max() < model.n_clusters_, "a label has no cluster")


def _finish_dec(model: Any) -> None:
    widths = [model.n_features_in_, *map(len, model.intercepts_)]
    shapes = [matrix.shape for matrix in model.coefs_]
    model._n_features_out = model.cluster_centers_.shape[1]
    chained = shapes == list(pairwise(widths)) and widths[-1] == model._n_features_out
    require(chained, "the layers do not fit each other")


def _finish_umap(model: Any) -> None:
    model._data, model.graph_ = read_matrix(model._data, sparse=True), csr_matrix(model.graph_)
    require(1 <= model._k <= len(model._data), "n_neighbors is out of range")


SCHEMAS = {
    "kmeans": Schema(gpuclust.KMeans, _CENTERS, finish=_finish_kmeans),
    "minibatch-kmeans": Schema(
        gpuclust.MiniBatchKMeans, _MINIBATCH, finish=_finish_kmeans, former={"metric": "euclidean"}
    ),
    "dbscan": Schema(gpuclust.DBSCAN, _DBSCAN),
    "gdbscan": Schema(gpuclust.GDBSCAN, _DENSITY),
    "stdbscan": Schema(gpuclust.STDBSCAN, _DENSITY),
    "hdbscan": Schema(
        gpuclust.HDBSCAN,
        _HDBSCAN,
        {
            "_search": Search,
            "_kept": Kept,
            "_hierarchy": Hierarchy,
            "_tree": CondensedTree,
            "_selection": Selection,
        },
        _finish_hdbscan,
        unstored="prediction_data gen_min_span_tree approx_min_span_tree core_dist_n_jobs",
    ),
    "optics": Schema(gpuclust.OPTICS, _OPTICS),
    "agglomerative": Schema(gpuclust.AgglomerativeClustering, _AGGLOMERATIVE),
    "diana": Schema(gpuclust.DIANA, _DIANA),
    "leiden": Schema(gpuclust.Leiden, _LEIDEN, finish=_finish_leiden),
    "auto": Schema(gpuclust.AutoCluster, _AUTO, finish=_finish_auto),
    "spectral": Schema(gpuclust.SpectralClustering, _SPECTRAL),
    "gmm": Schema(gpuclust.GaussianMixture, _MIXTURE),
    "dec": Schema(gpuclust.DEC, _DEC, finish=_finish_dec),
    "umap": Schema(
        gpuclust.UMAP,
        _UMAP,
        finish=_finish_umap,
        unstored="output_metric output_metric_kwds low_memory transform_queue_size tqdm_kwds "
        "angular_rp_forest target_n_neighbors target_metric target_metric_kwds transform_seed "
        "transform_mode force_approximation_algorithm compatibility_layout densmap dens_lambda "
        "dens_frac dens_var_shift output_dens",
    ),
    **{
        kind: Schema(cls, _NEIGHBORS, finish=restore_neighbors)
        for kind, cls in [
            ("nearest-neighbors", neighbors.NearestNeighbors),
            ("kneighbors-transformer", neighbors.KNeighborsTransformer),
            ("radius-neighbors-transformer", neighbors.RadiusNeighborsTransformer),
        ]
    },
}
_INSTEAD: dict[type, str] = {
    gpuclust.AgglomerativeClustering: "kmeans or gmm",
    gpuclust.DIANA: "kmeans or gmm",
    gpuclust.OPTICS: "hdbscan or dbscan",
    gpuclust.UMAP: "its transform, which places them",
    gpuclust.SpectralClustering: "leiden or kmeans",
}


def estimator_record(estimator: Any) -> dict[str, Any]:
    """Return the record of a fitted estimator. One on Dask is stored as its one-machine class."""
    if isinstance(estimator, Estimator):
        if not estimator.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(estimator).__name__} is not fitted. Call fit first.")
        if local := vars(type(estimator)).get("_local"):
            state, estimator = estimator.__getstate__(), local()
            vars(estimator).update(state)
    return to_record(SCHEMAS, estimator)


def restore_estimator(record: dict[str, Any], device: str) -> Any:
    """Undo `estimator_record`."""
    estimator = from_record(SCHEMAS, record, device=device)
    if hasattr(estimator, "feature_names_in_"):
        estimator.feature_names_in_ = np.array(estimator.feature_names_in_, dtype=object)
    return estimator


def check_predicts(estimator: Any) -> None:
    """Refuse an estimator, or a class of estimators, that cannot label new rows."""
    if not hasattr(estimator, "predict"):
        cls = estimator if isinstance(estimator, type) else type(estimator)
        instead = _INSTEAD.get(cls, "dbscan or hdbscan, on one distance")
        raise InputError(
            f"{cls.__name__} cannot label new rows: its clusters are defined only on "
            f"the rows that it was fitted to. Cluster old and new rows together, or use {instead}."
        )
