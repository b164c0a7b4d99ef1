"""Sparse input gives the dense answer, and never becomes dense."""

import pickle

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuclust
from gpuclust import DBSCAN, KMeans, metrics, nearest_neighbors, pairwise_distances
from gpuclust.backend.cuda import discovery
from gpuclust.tuning import dbscan_grid
from tests import oracles
from tests.peak_memory import traced
from tests.sparse.data import device_csr, documents

X = documents()
EMPTY = [3, 40, 41, 42, 43, 44]


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 1.5), ("cosine", 0.35)])
def test_dbscan(device, metric, eps):
    ours = DBSCAN(eps, min_samples=4, metric=metric, device=device).fit(X)
    theirs = sklearn.cluster.DBSCAN(eps, min_samples=4, metric=metric).fit(X)
    assert {-1, 0, 1, 2} <= set(theirs.labels_)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert type(ours.components_) is type(X)
    assert_array_equal(ours.components_.toarray(), theirs.components_.toarray())
    for queries in (X, X.toarray()):
        assert_array_equal(ours.predict(queries), ours.labels_)
    assert_array_equal(ours.fit(X.toarray()).predict(X), theirs.labels_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_kmeans(device, metric):
    weights = np.arange(70) % 3
    dense = KMeans(5, metric=metric, random_state=1, device="cpu")
    ours = KMeans(5, metric=metric, random_state=1, device=device).fit(X, sample_weight=weights)
    dense.fit(X.toarray(), sample_weight=weights)
    assert_array_equal(ours.labels_, dense.labels_)
    assert_array_equal(ours.cluster_centers_, dense.cluster_centers_)
    assert ours.inertia_ == pytest.approx(dense.inertia_, rel=1e-9)
    assert_array_equal(ours.predict(X), ours.labels_)
    assert_allclose(ours.transform(X), dense.transform(X.toarray()), rtol=1e-7)


def test_kmeans_fills_an_empty_cluster():
    init = np.vstack([X[:2].toarray(), np.full((1, 90), 50.0)])
    dense = KMeans(3, init=init).fit(X.toarray())
    assert_array_equal(KMeans(3, init=sparse.csr_array(init)).fit_predict(X), dense.labels_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_pairwise_distances_are_scikit_learns(device, metric):
    Z = documents(empty=EMPTY)
    for others in (None, X[:9], X[:9].toarray()):
        expected = sklearn.metrics.pairwise_distances(Z, others, metric)
        assert_allclose(pairwise_distances(Z, others, metric, device=device), expected, atol=1e-7)


def test_column_weights():
    params = {"p": 1, "w": np.linspace(0, 2, 90)}
    found = nearest_neighbors(X, metric="minkowski", metric_params=params)
    assert_array_equal(
        found, nearest_neighbors(X.toarray(), metric="minkowski", metric_params=params)
    )


def test_empty_rows_bridge_nothing_under_cosine(device):
    opposite = np.array([[1.0, 0.1]] * 4 + [[0.0, 0.0]] * 4 + [[-1.0, 0.1]] * 4)
    stored_zeros = sparse.csr_array((opposite.ravel(), [0, 1] * 12, np.arange(13) * 2))
    for Z in (sparse.csr_array(opposite), stored_zeros):
        model = DBSCAN(1.5, min_samples=3, metric="cosine", device=device).fit(Z)
        assert_array_equal(model.labels_, [0] * 4 + [-1] * 4 + [1] * 4)
        assert_array_equal(model.predict(Z), model.labels_)


def test_rows_without_a_shared_column_tie_exactly_under_cosine(device):
    distances, _ = nearest_neighbors(X, 70, metric="cosine", device=device)
    assert_array_equal((distances == 1).sum(axis=1), ((X @ X.T).toarray() == 0).sum(axis=1))
    assert distances[2, 1] == 0 and not distances[:, 0].any()


def test_empty_rows_move_no_spherical_centre():
    Z = documents(empty=EMPTY)
    kept = np.setdiff1d(np.arange(70), EMPTY)
    start = X[[0, 1, 4]].toarray()
    ours, without = (KMeans(3, metric="cosine", init=start, tol=0).fit(A) for A in (Z, Z[kept]))
    assert_array_equal(ours.cluster_centers_, without.cluster_centers_)
    seeded = KMeans(20, metric="cosine", random_state=0).fit(documents(empty=range(30, 70)))
    assert_allclose(np.linalg.norm(seeded.cluster_centers_, axis=1), 1)
    with pytest.raises(ValueError, match="all zeros"):
        KMeans(2, metric="cosine").fit(sparse.csr_array((5, 4)))


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_linkage(device, method):
    tree = gpuclust.linkage(X, method, device=device)
    assert_allclose(tree, gpuclust.linkage(X.toarray(), method, device="cpu"), rtol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_hdbscan(device, metric):
    settings = {"min_samples": 2, "metric": metric, "store_centers": "both"}
    ours = gpuclust.HDBSCAN(**settings, device=device).fit(X)
    dense = gpuclust.HDBSCAN(**settings, device="cpu").fit(X.toarray())
    assert dense.labels_.max() > 0
    assert_array_equal(ours.labels_, dense.labels_)
    for name in ("probabilities_", "centroids_", "medoids_"):
        assert_allclose(getattr(ours, name), getattr(dense, name), atol=1e-12)
    new, loaded = documents(12, seed=1), pickle.loads(pickle.dumps(ours))
    assert_array_equal(loaded.predict(new.toarray()), dense.predict(new))
    assert_allclose(ours.membership_vectors(new), dense.membership_vectors(new), atol=1e-9)


def test_hdbscan_sets_empty_and_missing_rows_aside():
    Z = documents(empty=EMPTY)
    Z.data[Z.indptr[7]] = np.nan
    labels = gpuclust.HDBSCAN(metric="cosine").fit_predict(Z)
    kept = np.setdiff1d(np.arange(70), [*EMPTY, 7])
    assert_array_equal(labels[[*EMPTY, 7]], [-1] * 6 + [-3])
    assert_array_equal(labels[kept], gpuclust.HDBSCAN(metric="cosine").fit_predict(Z[kept]))


@pytest.mark.parametrize("max_eps", [1.6, np.inf])
def test_optics(device, max_eps):
    ours = gpuclust.OPTICS(max_eps=max_eps, device=device).fit(X)
    dense = gpuclust.OPTICS(max_eps=max_eps, device="cpu").fit(X.toarray())
    for name in ("ordering_", "reachability_", "predecessor_", "labels_"):
        assert_array_equal(getattr(ours, name), getattr(dense, name))


def test_mini_batches(device):
    settings = {"batch_size": 20, "max_iter": 2, "reassignment_ratio": 0.5, "random_state": 0}
    ours = gpuclust.MiniBatchKMeans(4, **settings, device=device).fit(X).partial_fit(X)
    dense = gpuclust.MiniBatchKMeans(4, **settings, device="cpu").fit(X.toarray())
    assert_array_equal(ours.cluster_centers_, dense.partial_fit(X.toarray()).cluster_centers_)
    weights = np.where(dense.labels_ == 0, 0, np.linspace(1e-9, 3, X.shape[0]))
    for batch, shares in ((X, weights), (sparse.csr_array(X[:3].shape), None)):
        ours.partial_fit(batch, sample_weight=shares)
        dense.partial_fit(batch.toarray(), sample_weight=shares)
        assert_array_equal(ours.cluster_centers_, dense.cluster_centers_)
        assert ours.inertia_ == pytest.approx(dense.inertia_, rel=1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("ratio", [0, 0.9])
def test_each_mini_batch_is_measured_against_the_latest_centres(metric, ratio):
    settings = {"batch_size": 20, "max_iter": 6, "reassignment_ratio": ratio, "metric": metric}
    model = gpuclust.MiniBatchKMeans(
        4, **settings, compute_labels=False, random_state=0, device="cpu"
    )
    dense = model.fit(X.toarray()).inertia_
    assert model.fit(X).inertia_ == pytest.approx(dense, rel=1e-7)


def test_documents_in_time(device):
    Z, times = documents(empty=EMPTY), np.arange(70) // 10
    far = sklearn.metrics.pairwise_distances(Z, metric="cosine") > 0.4
    expected = oracles.dbscan(far | (abs(times - times[:, None]) > 1), 0, 3)[0]
    model = gpuclust.STDBSCAN(0.4, 1, min_samples=3, metric="cosine", device=device)
    assert expected.max() > 1
    assert_array_equal(model.fit_predict(Z, times=times), expected)
    assert_array_equal(model.fit_predict(sparse.hstack([Z, times[:, None]])), expected)


def test_gdbscan():
    kinds = np.arange(70)[:, None] % 2
    for conditions in ([gpuclust.Within(1.8), gpuclust.Equal(0)], gpuclust.Within(1.8)):
        model, Z = gpuclust.GDBSCAN(conditions, min_weight=3), sparse.hstack([kinds, X])
        assert_array_equal(model.fit_predict(Z), model.fit_predict(Z.toarray()))
        assert model.labels_.max() > 0


def test_a_grid_of_settings(device):
    ours = dbscan_grid(X, [1.4, 1.6], [3, 5], device=device)
    dense = dbscan_grid(X.toarray(), [1.4, 1.6], [3, 5], device="cpu")
    assert_array_equal([cell.labels for cell in ours.cells], [cell.labels for cell in dense.cells])
    assert_allclose(ours.table("silhouette"), dense.table("silhouette"), atol=1e-6)


def test_diana():
    assert_array_equal(gpuclust.DIANA(4).fit_predict(X), gpuclust.DIANA(4).fit_predict(X.toarray()))


@pytest.mark.parametrize(("metric", "n"), [("euclidean", 70), ("cosine", 70), ("cosine", 140)])
def test_silhouettes_are_scikit_learns(device, metric, n):
    Z, labels = documents(n, empty=EMPTY), np.arange(n) % 3
    found = metrics.silhouette_samples(Z, labels, metric=metric, device=device)
    assert_allclose(found, sklearn.metrics.silhouette_samples(Z, labels, metric=metric), atol=1e-7)


@pytest.mark.parametrize(
    "score", ["davies_bouldin_score", "calinski_harabasz_score", "dunn_index", "dbcv_score"]
)
def test_scores(score):
    labels, score = KMeans(3, random_state=0).fit_predict(X), getattr(metrics, score)
    assert score(X, labels) == pytest.approx(score(X.toarray(), labels), rel=1e-6)


@pytest.mark.parametrize("form", ["csc", "coo", "lil", "dok", "bsr", "dia", "unsorted"])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_every_format(form):
    if form == "unsorted":
        given = sparse.csr_matrix((np.int8([1, 2, 3, 4]), [2, 0, 2, 1], [0, 3, 3, 4]), shape=(3, 3))
    else:
        given = sparse.csr_matrix(X.astype(np.float32)).asformat(form)
    before = pickle.dumps(given.indices if form == "unsorted" else given.toarray())
    found, expected = pairwise_distances(given), pairwise_distances(given.toarray())
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, rtol=1e-6)
    assert pickle.dumps(given.indices if form == "unsorted" else given.toarray()) == before


def test_a_matrix_without_entries(device):
    nothing = sparse.csr_array((6, 4))
    assert_array_equal(DBSCAN(device=device).fit_predict(nothing), 0)
    assert_array_equal(DBSCAN(metric="cosine", device=device).fit(nothing).predict(nothing), -1)
    assert KMeans(1, device=device).fit(nothing).inertia_ == 0


def test_bad_matrices_are_refused_by_name():
    damaged, missing = X.copy(), X.copy()
    damaged.indices[4], missing.data[missing.indptr[7]] = 90, np.nan
    for given, message in [
        (damaged, "damaged sparse matrix"),
        (missing, "NaN or infinity, first in row 7"),
        (X.astype(complex), "Complex data"),
        (X[:0], "0 sample"),
        (sparse.coo_array(np.ones(3)), "2D array"),
    ]:
        with pytest.raises(ValueError, match=message):
            DBSCAN().fit(given)
    with pytest.raises(TypeError, match=r"GaussianMixture needs dense data.*TruncatedSVD"):
        gpuclust.GaussianMixture().fit(X)


def test_device_matrices_stay_on_the_device(emulator):
    emulator("sm_89")
    xp = discovery.open_backend(0).xp
    given = device_csr(xp)((X.data, X.indices, X.indptr), X.shape)
    model = DBSCAN(1.5, min_samples=4).fit(given)
    assert model.device_ == "cuda:0" and type(model.components_) is type(given)
    assert_array_equal(model.predict(given).get(), model.labels_.get())
    loaded = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert_array_equal(loaded.predict(X), DBSCAN(1.5, min_samples=4, device="cpu").fit_predict(X))


def test_wide_input_is_never_dense():
    wide = sparse.random_array((5000, 50_000), density=2e-4, format="csr", rng=0)
    wide = sparse.vstack([wide[:4500], wide[:500]], format="csr")

    def fit(Z):
        KMeans(4, max_iter=2, random_state=0).fit(Z)
        return DBSCAN(0.01, min_samples=2, metric="cosine").fit_predict(Z)

    fit(X)
    labels, peak = traced(fit, wide)
    assert peak < 40e6  # dense rows would take 2 GB, and all pairs 200 MB
    assert_array_equal(labels[4500:], labels[:500])
    assert labels.max() == 499


def test_real_headlines(shared_data):
    from sklearn.feature_extraction.text import TfidfVectorizer

    lines = (shared_data / "text" / "huffpost_headlines_10k.csv").read_text("utf-8").splitlines()
    Z = TfidfVectorizer(stop_words="english", min_df=5).fit_transform(
        [*(line.rpartition(",")[0] for line in lines[1:4000]), *["the"] * 12]
    )
    theirs = sklearn.cluster.DBSCAN(0.41, metric="cosine").fit_predict(Z)
    assert theirs.max() > 10
    assert_array_equal(DBSCAN(0.41, metric="cosine").fit_predict(Z), theirs)
    assert_array_equal(DBSCAN(1, metric="cosine").fit_predict(Z) < 0, Z.getnnz(axis=1) == 0)
    ours, dense = (KMeans(12, random_state=0).fit_predict(A) for A in (Z, Z.toarray()))
    assert_array_equal(ours, dense)


@pytest.mark.parametrize("estimator", [KMeans, gpuclust.MiniBatchKMeans])
def test_centres_that_cannot_fit_are_refused_at_once(device, estimator):
    wide = sparse.eye_array(1000, 2**30, format="csr")
    with pytest.raises(MemoryError, match=r"1,000 of them with 1,073,741,824 columns need .* TB"):
        estimator(1000, device=device).fit(wide)


def test_distances_to_centres_that_cannot_fit_are_refused(monkeypatch):
    model = KMeans(4, random_state=0, device="cpu").fit(X)
    monkeypatch.setattr("gpuclust.backend.host_memory.free_bytes", lambda: 1000)
    with pytest.raises(MemoryError, match="Transform fewer rows"):
        model.transform(X)


def test_a_search_over_too_many_columns_is_refused(device):
    wide = sparse.eye_array(10, 2**30, format="csr")
    with gpuclust.memory_budget("1GB"), pytest.raises(MemoryError, match="Drop the empty columns"):
        DBSCAN(device=device).fit(wide)
