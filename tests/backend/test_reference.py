"""The reference agrees with SciPy and scikit-learn, serves every call, and refuses large input."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, squareform
from sklearn import cluster, mixture
from sklearn import metrics as sklearn_metrics

import gpuclust
from gpuclust import metrics, tuning
from gpuclust.backend.reference import distances
from tests.backend import hard_points as hard
from tests.tree_oracles import METHODS, split_heights

X = hard.points(hard.blobs, 150, 4, np.float64)
D, LABELS = cdist(X, X), cdist(X, X[:5]).argmin(axis=1)
ON = {"device": "reference"}


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, np.inf])
def test_distances_and_neighbours_are_scipys(p):
    expected, options = cdist(X[:20], X, "minkowski", p=p), {"metric": "minkowski", "p": p, **ON}
    assert_allclose(gpuclust.pairwise_distances(X[:20], X, **options), expected, 1e-14)
    _, rows = gpuclust.nearest_neighbors(X, 6, queries=X[:20], **options)
    assert_array_equal(rows, expected.argsort()[:, :6])


@pytest.mark.parametrize("weights", [None, np.arange(150) % 4 - 0.5])
@pytest.mark.parametrize(
    ("rows", "metric", "eps"),
    [
        (X, "euclidean", 1.4),
        (csr_array(X * (abs(X) > 1)), "cosine", 0.02),
        (D, "precomputed", 1.4),
        (csr_array(D * (D < 2)), "precomputed", 1.4),
    ],
)
def test_dbscan_is_scikit_learns(rows, metric, eps, weights):
    ours, theirs = gpuclust.DBSCAN(eps, metric=metric, **ON), cluster.DBSCAN(eps, metric=metric)
    expected = theirs.fit_predict(rows.copy(), sample_weight=weights)
    assert expected.min() == -1 and expected.max() > 1
    assert_array_equal(ours.fit_predict(rows, sample_weight=weights), expected)


def test_optics_is_scikit_learns():
    ours, theirs = gpuclust.OPTICS(max_eps=3, **ON).fit(X), cluster.OPTICS(max_eps=3).fit(X)
    assert_array_equal(ours.ordering_, theirs.ordering_)
    assert_allclose(ours.reachability_, theirs.reachability_, 1e-12)


def test_hdbscans_tree_is_scipys_single_linkage_of_mutual_reachability():
    core = np.sort(D)[:, 8]
    reach = squareform(np.maximum(D, np.maximum.outer(core, core)), checks=False)
    tree = gpuclust.HDBSCAN(9, **ON).fit(X).single_linkage_tree_
    assert_allclose(tree[:, 2], hierarchy.single(reach)[:, 2], 1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [X, squareform(D)], ids=["points", "condensed"])
def test_linkage_is_scipys(method, rows):
    assert_allclose(gpuclust.linkage(rows, method, **ON), hierarchy.linkage(rows, method), 1e-9)


def test_diana_follows_its_definition():
    tree = gpuclust.DIANA(None, compute_full_tree=True, **ON).fit(X).linkage_
    assert_allclose(squareform(hierarchy.cophenet(tree)), split_heights(D), 1e-12)


def test_kmeans_is_scikit_learns():
    options, weights = {"init": X[:7], "n_init": 1, "tol": 0}, 1 + np.arange(150) % 3
    ours = gpuclust.KMeans(7, **options, **ON).fit(X, sample_weight=weights)
    theirs = cluster.KMeans(7, **options).fit(X, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, 1e-12)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-12)


@pytest.mark.parametrize(("kind", "unit"), [("full", np.eye(4)), ("diag", np.ones(4))])
def test_mixtures_are_scikit_learns(kind, unit):
    start = {"means_init": X[:2], "weights_init": [0.5] * 2, "precisions_init": [unit] * 2}
    ours = gpuclust.GaussianMixture(2, covariance_type=kind, **start, **ON).fit(X)
    theirs = mixture.GaussianMixture(2, covariance_type=kind, **start).fit(X)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), 1e-8)


@pytest.mark.parametrize(
    "name", ["silhouette_samples", "calinski_harabasz_score", "davies_bouldin_score"]
)
def test_scores_are_scikit_learns(name):
    expected = getattr(sklearn_metrics, name)(X, LABELS)
    assert_allclose(getattr(metrics, name)(X, LABELS, **ON), expected, 1e-9)


def fitting(name, *arguments, **options):
    def call(X, device):
        model = getattr(gpuclust, name)(*arguments, **options, device=device).fit(X)
        assert model.device_ == device
        return model.labels_ if hasattr(model, "labels_") else model.predict(X)

    return call


def scoring(score):
    return lambda X, device: score(X, np.arange(X.shape[0]) % 3, device=device)


OVER_PAIRS = {
    "DBSCAN": fitting("DBSCAN", 1.4),
    "GDBSCAN": fitting("GDBSCAN", [gpuclust.Within(1.4)]),
    "STDBSCAN": fitting("STDBSCAN", 1.0, 2.0),
    "HDBSCAN": fitting("HDBSCAN"),
    "OPTICS": fitting("OPTICS"),
    "DIANA": fitting("DIANA", 3),
    "AgglomerativeClustering": fitting("AgglomerativeClustering", 3),
    **{name: fitting("AgglomerativeClustering", 3, linkage=name) for name in METHODS[:4]},
    "host metric": fitting("DBSCAN", 0.2, metric="braycurtis"),
    "nearest_neighbors": lambda X, device: gpuclust.nearest_neighbors(X, 3, device=device),
    "pairwise_distances": lambda X, device: gpuclust.pairwise_distances(X, device=device),
    "suggest_eps": lambda X, device: tuning.suggest_eps(X, 5, device=device).eps,
    "k_distances": lambda X, device: tuning.k_distances(X, 5, device=device),
    "evaluate": scoring(lambda *given, device: metrics.evaluate(*given, device=device)["sse"]),
    **{
        name: scoring(getattr(metrics, name))
        for name in ("silhouette_score", "dunn_index", "beta_cv", "normalized_cut")
    },
}
CALLS = OVER_PAIRS | {
    "KMeans": fitting("KMeans", 4, random_state=0),
    "MiniBatchKMeans": fitting("MiniBatchKMeans", 4, random_state=0),
    "GaussianMixture": fitting("GaussianMixture", 3, random_state=0),
    "Leiden": fitting("Leiden", random_state=0),
    "SpectralClustering": fitting("SpectralClustering", 3, gamma=0.1, random_state=0),
    "AutoCluster": fitting("AutoCluster", random_state=0),
    "UMAP": lambda X, device: gpuclust.UMAP(
        n_epochs=20, random_state=0, device=device
    ).fit_transform(X),
    "choose_k": lambda X, device: tuning.choose_k(X, [2, 4, 6], random_state=0, device=device).k,
    "sse": scoring(metrics.sse),
    "dbcv_score": scoring(metrics.dbcv_score),
}


@pytest.mark.filterwarnings("ignore::gpuclust.tuning.UnreliableSuggestionWarning")
@pytest.mark.parametrize("name", CALLS)
def test_every_call_gives_what_the_cpu_gives(name):
    assert_allclose(CALLS[name](X, "reference"), CALLS[name](X, "cpu"), 1e-6)


@pytest.mark.parametrize("name", ["DBSCAN", "KMeans", "GaussianMixture", "silhouette_score"])
def test_streaming(name):
    rows = hard.points(hard.blobs, 1500, 4, np.float64)
    whole = CALLS[name](rows, "reference")
    with gpuclust.memory_budget("100kB"):
        assert_allclose(CALLS[name](rows, "reference"), whole, 1e-9)


@pytest.mark.parametrize("name", ["HDBSCAN", "OPTICS", "KMeans", "MiniBatchKMeans", "dunn_index"])
def test_sparse_rows(name):
    rows = X * (abs(X) > 1)
    assert_allclose(CALLS[name](csr_array(rows), "reference"), CALLS[name](rows, "cpu"), 1e-6)


def test_dec():
    pytest.importorskip("torch")
    model = gpuclust.DEC(3, hidden_layer_sizes=(8,), pretrain_steps=9, n_init=1, max_iter=2, **ON)
    assert_array_equal(model.fit_predict(X), model.predict(X))
    assert model.device_ == "reference"


def test_no_estimator_is_left_out():
    classes = [name for name in gpuclust.__all__ if inspect.isclass(getattr(gpuclust, name))]
    assert {name for name in classes if hasattr(getattr(gpuclust, name), "fit")} <= {*CALLS, "DEC"}


def test_the_command_line(cli):
    np.save("points.npy", X)
    outcome = cli("cluster points.npy --algorithm kmeans -k 3 --device reference")
    assert outcome.status == 0 and "reference" in outcome.out


def test_dbscan_and_kmeans_do_not_import_numba():
    script = """if True:
        import sys, numpy, scipy.sparse, gpuclust
        X = numpy.random.default_rng(0).random((50, 2))
        for rows in (X, scipy.sparse.csr_array(X)):
            gpuclust.DBSCAN(0.2, device="reference").fit(rows).predict(rows)
            gpuclust.KMeans(3, device="reference").fit(rows).predict(rows)
        sys.exit("numba" in sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "budget"),
    [*((name, None) for name in OVER_PAIRS), ("DBSCAN", "200kB"), ("silhouette_score", "200kB")],
)
def test_too_many_rows_are_refused_before_any_distance(name, budget, monkeypatch):
    monkeypatch.setattr(distances, "_p_norm", None)
    rows = hard.points(hard.blobs, 6000, 4, np.float64)
    with gpuclust.memory_budget(budget), pytest.raises(ValueError, match="too large for device"):
        OVER_PAIRS[name](rows, "reference")


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (OVER_PAIRS["DBSCAN"], (4000, 400)),
        (fitting("AgglomerativeClustering", 3, linkage="centroid"), (2000, 4)),
        (fitting("KMeans", 3000), (30_000, 2)),
        (fitting("GaussianMixture", 3000), (30_000, 2)),
        (CALLS["MiniBatchKMeans"], (60_000, 2)),
        (lambda X, on: metrics.dbcv_score(X, np.arange(len(X)) // 9, device=on), (60_000, 2)),
    ],
)
def test_too_much_work_is_refused_before_any_distance(call, shape, monkeypatch):
    monkeypatch.setattr(distances, "_p_norm", None)
    with pytest.raises(ValueError, match="too large for device"):
        call(hard.points(hard.blobs, *shape, np.float64), "reference")
