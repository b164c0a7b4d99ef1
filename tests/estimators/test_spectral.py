"""`SpectralClustering` against scikit-learn's, and its embedding against a full decomposition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh, subspace_angles
from scipy.sparse import block_diag, csr_array, issparse
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import SpectralClustering
from gpuclust.algorithms.community import spectral
from gpuclust.backend import host_memory

X = make_blobs(350, 4, centers=4, cluster_std=1.8, random_state=3)[0] / 4 + 5
GIVEN = {
    "precomputed": np.exp(-cdist(X, X)),
    "precomputed_nearest_neighbors": kneighbors_graph(X, 50, mode="distance", include_self=True),
}


def test_takes_scikit_learns_parameters():
    theirs = cluster.SpectralClustering().get_params()
    assert SpectralClustering().get_params() == theirs | {"device": "auto"}


@pytest.mark.filterwarnings("ignore:Graph is not fully")
@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("affinity", ["rbf", "laplacian", "nearest_neighbors", *GIVEN])
def test_agrees_with_scikit_learn(affinity, assign_labels):
    options = {"affinity": affinity, "assign_labels": assign_labels, "n_neighbors": 40}
    ours, theirs = (
        cls(4, **options, gamma=2.0, random_state=0).fit(GIVEN.get(affinity, X))
        for cls in (SpectralClustering, cluster.SpectralClustering)
    )
    assert issparse(ours.affinity_matrix_) == issparse(theirs.affinity_matrix_)
    assert abs(ours.affinity_matrix_ - theirs.affinity_matrix_).max() < 1e-6
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1


@pytest.mark.parametrize("way", ["lanczos", "stalled", "factors", "dense", "small"])
def test_the_embedding_spans_the_lowest_eigenvectors(way, monkeypatch):
    rng = np.random.default_rng(0)
    parts = [kneighbors_graph(rng.random((n, 2)), 9) for n in (200, 90, 40)]
    edges = csr_array(block_diag([*parts, np.ones((1, 1))]))  # the last vertex has only a loop
    weights = edges + edges.T
    restarts = {"lanczos": 300, "stalled": 1}.get(way, 0)
    monkeypatch.setattr(spectral, "_restarts_before_factorizing", lambda walk, count: restarts)
    monkeypatch.setattr(spectral, "_FEWEST_RESTARTS", 1)
    monkeypatch.setattr(spectral, "_FEW_VERTICES", 400 if way == "small" else 300)
    given = weights.toarray() if way == "dense" else weights
    rows, n_connected = spectral.spectral_embedding(given, 8, 0.0, np.random.RandomState(0))
    matrix, roots = laplacian(weights.toarray(), normed=True, return_diag=True)
    np.fill_diagonal(matrix, 1)
    assert n_connected == 3
    assert subspace_angles(rows, eigh(matrix)[1][:, :8] / roots[:, None]).max() < 1e-7
    assert abs(given - weights).max() == 0


@pytest.mark.parametrize(("width", "factorized"), [(2, True), (30, False)])
def test_only_a_flat_graph_is_factorized_at_once(width, factorized):
    edges = csr_array(kneighbors_graph(np.random.default_rng(0).random((3000, width)), 9))
    restarts = spectral._restarts_before_factorizing(spectral._banded(edges + edges.T)[0], 8)
    assert (restarts < spectral._FEWEST_RESTARTS) == factorized


def test_separates_moons_alike_on_every_device(device):
    rows, classes = make_moons(200, noise=0.05, random_state=0)
    options = {"affinity": "nearest_neighbors", "n_init": 1, "random_state": 0}
    labels = SpectralClustering(2, **options, device=device).fit_predict(rows)
    assert adjusted_rand_score(classes, labels) == 1
    assert_array_equal(
        labels, SpectralClustering(2, **options, device="reference").fit_predict(rows)
    )


def test_an_offset_does_not_change_the_kernel():
    near, far = (SpectralClustering(4).fit(rows).affinity_matrix_ for rows in (X, X + 1e8))
    assert_allclose(far, near, atol=1e-6)


def test_a_callable_kernel_gets_its_parameters():
    def kernel(a, b, scale):
        return np.exp(-scale * abs(a - b).sum())

    model = SpectralClustering(2, affinity=kernel, kernel_params={"scale": 3}).fit(X[:20])
    assert_allclose(model.affinity_matrix_, np.exp(-3 * cdist(X[:20], X[:20], "cityblock")))


def test_warns_of_more_components_than_clusters_and_splits_none():
    graph = block_diag([np.ones((4, 4))] * 3)
    with pytest.warns(UserWarning, match="3 connected components"):
        labels = SpectralClustering(2, affinity="precomputed").fit_predict(graph)
    assert (labels.reshape(3, 4) == labels[::4, None]).all()


def test_a_kernel_that_is_far_too_narrow_ends_with_a_warning():
    rows = 100 * np.random.default_rng(0).random((400, 3))
    with pytest.warns(ConvergenceWarning, match="lower gamma"):
        labels = SpectralClustering(3, assign_labels="cluster_qr", random_state=0).fit_predict(rows)
    assert set(labels) == {0, 1, 2}


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("gap", [22, 27])
def test_a_far_pair_with_hardly_any_weight_is_a_cluster(assign_labels, gap):
    """Its weight, 1e-210 or 1e-317, puts it very far out in the embedding."""
    X = np.append(np.linspace(0, 1, 20), [100, 100 + gap])[:, None]
    model = SpectralClustering(2, assign_labels=assign_labels, random_state=0, device="cpu")
    labels = model.fit_predict(X)
    assert (labels == labels[-1]).tolist() == [False] * 20 + [True] * 2


def test_a_kernel_that_does_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(host_memory, "free_bytes", lambda: 10**6)
    with pytest.raises(MemoryError, match="affinity='nearest_neighbors'"):
        SpectralClustering().fit(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"affinity": "knn"}, "affinity must be one of"),
        ({"affinity": "cosine"}, "the kernel 'cosine' has -"),
        ({"affinity": "nearest_neighbors", "n_neighbors": 21}, "n_neighbors must be at most"),
        ({"n_components": 21}, "n_components must be at most"),
        ({"eigen_tol": "tight"}, "eigen_tol must be"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        SpectralClustering(**options).fit(X[:20] - X.mean(axis=0))


@pytest.mark.filterwarnings("ignore:The graph is not fully")
def test_scikit_learns_checks():
    check_estimator(SpectralClustering(2, n_init=2, device="cpu"), on_skip=None)
