"""SciPy's metrics and callables."""

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, cityblock, pdist, squareform

import gpuclust
from gpuclust import DBSCAN, pairwise_distances
from tests import oracles

X = np.random.default_rng(0).uniform(size=(600, 6))


@pytest.mark.parametrize(
    "metric", ["braycurtis", "canberra", "correlation", "seuclidean", "mahalanobis", "jaccard"]
)
def test_dbscan_over_several_tiles(metric):
    rows = X > 0.5 if metric == "jaccard" else X
    D = squareform(pdist(rows, metric))
    eps = np.median(np.sort(D)[:, 4]) * (1 + 1e-9) + 1e-9
    theirs = sklearn.cluster.DBSCAN(eps, metric="precomputed").fit_predict(D)
    ours = DBSCAN(eps, metric=metric).fit(rows)
    assert_array_equal(ours.labels_, theirs)
    assert_array_equal(ours.predict(rows[:50]), theirs[:50])


def test_a_callable_gets_its_parameters_and_sparse_rows():
    found = pairwise_distances(X[:9], X[:4], lambda u, v, by: by * cityblock(u, v), by=3)
    assert_allclose(found, 3 * cdist(X[:9], X[:4], "cityblock"))
    found = pairwise_distances(sparse.csr_array(X[:5]), metric=lambda u, v: abs(u - v).sum())
    assert_allclose(found, cdist(X[:5], X[:5], "cityblock"))


def test_sparse_rows_under_a_metric_of_scipy():
    found = gpuclust.nearest_neighbors(sparse.csr_array(X[:60] > 0.5), metric="jaccard")
    assert_array_equal(found, gpuclust.nearest_neighbors(X[:60] > 0.5, metric="jaccard"))


@pytest.mark.parametrize("method", ["single", "average"])
def test_linkage(method):
    expected = hierarchy.linkage(X[:80], method, "canberra")
    assert_allclose(gpuclust.linkage(X[:80], method, "canberra"), expected)


@pytest.mark.parametrize("estimator", [gpuclust.HDBSCAN, gpuclust.OPTICS])
def test_hierarchies_of_density(estimator):
    ours = estimator(metric="canberra").fit(X[:90])
    given = estimator(metric="precomputed").fit(squareform(pdist(X[:90], "canberra")))
    assert_array_equal(ours.labels_, given.labels_)
    name = "reachability_" if estimator is gpuclust.OPTICS else "single_linkage_tree_"
    assert_allclose(getattr(ours, name), getattr(given, name))


def test_beside_another_condition():
    times = np.arange(100) % 4
    far = (cdist(X[:100], X[:100], "canberra") > 1.4) | (abs(times - times[:, None]) > 1)
    ours = gpuclust.STDBSCAN(1.4, 1, metric="canberra").fit_predict(X[:100], times=times)
    assert_array_equal(ours, oracles.dbscan(far, 0, 5)[0])
    assert ours.min() < ours.max()


def test_silhouette():
    labels = np.arange(600) % 3
    expected = sklearn.metrics.silhouette_samples(X, labels, metric="correlation")
    found = gpuclust.metrics.silhouette_samples(X, labels, metric="correlation")
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(("metric", "name"), [("canberra", "canberra"), (cityblock, "cityblock")])
def test_a_gpu_refuses_them_by_name(emulator, metric, name):
    emulator("sm_89")
    with pytest.raises(ValueError, match=f"'{name}' runs only on the CPU.*device='cpu'"):
        DBSCAN(metric=metric, device="cuda").fit(X)


def test_undefined_distances_and_unknown_parameters_are_refused():
    with pytest.raises(ValueError, match="'correlation' gave nan"):
        DBSCAN(metric="correlation").fit(np.ones((4, 3)))
    with pytest.raises(ValueError, match="does not take these parameters: q"):
        pairwise_distances(X[:3], metric="canberra", q=1)


def with_gaps(mark=np.nan, dtype=np.float64):
    """Rows 0 and 1 have no column in common, and row 2 has no value."""
    rows = np.where(np.random.default_rng(1).uniform(size=X.shape) < 0.1, mark, X)[:90]
    rows[0, :3] = rows[1, 3:] = rows[2] = mark
    rows = np.asfortranarray(rows, dtype)
    rows.flags.writeable = False
    return rows


@pytest.mark.parametrize(
    ("dtype", "params"),
    [(np.float64, {}), (np.float32, {"missing_values": -9.9}), (np.float64, {"squared": True})],
)
def test_nan_euclidean_equals_scikit_learn(dtype, params):
    rows = with_gaps(params.get("missing_values", np.nan), dtype)
    for others in (None, rows[:7]):
        ours = pairwise_distances(rows, others, "nan_euclidean", **params)
        theirs = sklearn.metrics.pairwise_distances(rows, others, "nan_euclidean", **params)
        assert ours.dtype == theirs.dtype
        assert_allclose(ours, theirs, atol=2e-3 if dtype == np.float32 else 1e-7)


def test_nan_euclidean_loses_no_digits_to_an_offset():
    rows = np.round(with_gaps() * 1024)
    near, far = (pairwise_distances(rows + by, metric="nan_euclidean") for by in (0, 1e12))
    assert_array_equal(far, near)


def test_searches_take_rows_without_a_common_column_as_infinitely_far():
    D = np.nan_to_num(sklearn.metrics.nan_euclidean_distances(with_gaps()), nan=np.inf)
    found, _ = gpuclust.nearest_neighbors(
        with_gaps(), 90, queries=with_gaps(), metric="nan_euclidean"
    )
    assert_allclose(found, np.sort(D), atol=1e-7)
    np.fill_diagonal(D, 0)
    marked, settings = with_gaps(-1), {"metric": "nan_euclidean"}
    settings["metric_params"] = {"missing_values": -1}
    labels = DBSCAN(0.3, **settings).fit_predict(marked)
    assert_array_equal(labels, oracles.dbscan(D, 0.3, 5)[0])
    assert labels[2] == -1 < labels.max()
    assert_allclose(gpuclust.OPTICS(**settings).fit(marked).core_distances_, np.sort(D)[:, 4])
    with pytest.warns(RuntimeWarning, match="share a column with too few others"):
        assert gpuclust.HDBSCAN(**settings).fit_predict(marked)[2] == -1
    with pytest.raises(ValueError, match="without a column in common"):
        gpuclust.linkage(marked, "average", **settings)


@pytest.mark.parametrize(
    ("rows", "params", "message"),
    [
        ([[0, np.nan], [np.inf, 1]], {}, "infinity, first in row 1"),
        ([[0, np.nan]], {"missing_values": -1}, "NaN or infinity, first in row 0"),
        ([[0]], {"missing_values": "?"}, "missing_values must be a number or NaN"),
        ([[0]], {"p": 1}, "no parameter 'p'"),
    ],
)
def test_nan_euclidean_refuses(rows, params, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(rows, metric="nan_euclidean", ensure_all_finite=False, **params)


@pytest.mark.parametrize("metric", ["canberra", lambda u, v: np.nansum(abs(u - v))])
def test_ensure_all_finite_lets_values_through_as_in_scikit_learn(metric):
    rows, far = with_gaps()[:9], np.full((1, 6), np.inf)
    for others, ensure in ((rows[3:], "allow-nan"), (far, False)):
        assert_allclose(
            pairwise_distances(rows, others, metric, ensure_all_finite=ensure),
            sklearn.metrics.pairwise_distances(rows, others, metric, ensure_all_finite=ensure),
        )
    with pytest.raises(ValueError, match="Y contains infinity"):
        pairwise_distances(rows, far, metric, ensure_all_finite="allow-nan")
    with pytest.raises(ValueError, match="X contains NaN"):
        pairwise_distances(rows, metric=metric)


def test_mahalanobis_inverts_a_given_covariance():
    V = np.cov(X[:50].T)
    expected = cdist(X, X, "mahalanobis", VI=np.linalg.inv(V))
    assert_allclose(pairwise_distances(X, metric="mahalanobis", V=V), expected)
    with pytest.raises(ValueError, match="covariance V is singular"):
        pairwise_distances(X, metric="mahalanobis", V=np.ones((6, 6)))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["dice", "sokalsneath", "braycurtis", "jaccard"])
def test_empty_sets_equal_each_other_and_share_nothing_with_others(metric, form):
    rows = form(np.array([[0, 0], [1, 0], [0, 0]], bool))
    assert_array_equal(pairwise_distances(rows, metric=metric), [[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    assert_array_equal(DBSCAN(min_samples=2, metric=metric).fit_predict(rows), [0, -1, 0])
