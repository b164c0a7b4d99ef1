import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import cluster
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import DIANA, AgglomerativeClustering, linkage, pairwise_distances, progress
from gpuclust.algorithms.linkage import agglomerative, reciprocal
from gpuclust.cli.main import main
from tests.tree_oracles import METHODS, assert_cheapest_merges

RNG = np.random.default_rng(0)
CLOUD = RNG.normal(size=(67, 3))
HARD = {
    "one": np.zeros((1, 2)),
    "two": np.array([[0.0, 0], [3, 4]]),
    "equal": np.full((9, 2), 0.1),
    "piles": RNG.normal(size=(7, 2))[RNG.integers(7, size=35)],
    "signed zeros": np.array([[0.0, 1], [-0.0, 2], [-0.0, 1], [0.0, 2], [1, 1]]),
    "lattice": np.indices((6, 6)).reshape(2, -1).T.astype(float),
    "equidistant": np.eye(12),
    "chain": 1.3 ** np.arange(33)[:, None],
}


@pytest.fixture
def searching(monkeypatch):
    """Make Ward's linkage search and split classes at the sizes of a test."""
    monkeypatch.setattr(agglomerative, "FEW_CLUSTERS", 8)
    monkeypatch.setattr(agglomerative, "_THIN_ROUND", 0.04)
    monkeypatch.setattr(reciprocal, "_FEWEST_IN_CLASS", 10)


@pytest.fixture
def little_memory(backend, monkeypatch):
    """Leave room for a matrix of 32 clusters, and for blocks of three or four rows."""
    monkeypatch.setattr(type(backend), "scratch_bytes", lambda _: 8 * 32**2)


@pytest.mark.parametrize("method", METHODS)
def test_equals_scipy_on_points_and_on_distances(device, method):
    expected = hierarchy.linkage(CLOUD, method)
    assert_allclose(linkage(CLOUD, method, device=device), expected, 1e-12)
    assert_allclose(linkage(pdist(CLOUD), method, device=device), expected, 1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_ties_give_a_valid_tree_and_the_same_on_every_device(device, method):
    for X in HARD.values():
        for given, metric in ((X, "euclidean"), (cdist(X, X), "precomputed")):
            tree = linkage(given, method, metric, device=device)
            assert_cheapest_merges(tree, cdist(X, X), method)
            assert_array_equal(tree, linkage(given, method, metric, device="cpu"))


@pytest.mark.parametrize("method", ["ward", "centroid", "median"])
def test_kept_distances_between_wide_centroids_change_nothing(method, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 70))
    tree = linkage(X, method, device="cpu")
    assert_allclose(tree, hierarchy.linkage(X, method), 1e-12)
    monkeypatch.setattr("gpuclust.algorithms.linkage.agglomerative._KEEP_FROM_COLUMNS", 71)
    assert_array_equal(linkage(X, method, device="cpu"), tree)


def test_a_tie_goes_to_the_lowest_row(device):
    tree = linkage([[0], [1], [2]], "average", device=device)
    assert_array_equal(tree, [[0, 1, 1, 2], [2, 3, 1.5, 3]])


@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine"]
)
def test_every_metric(device, metric):
    X, params = CLOUD[:20, :2] / 3, {"p": 2.5} if metric == "minkowski" else {}
    listed = squareform(pairwise_distances(X, metric=metric, device="cpu", **params))
    tree = linkage(X, "average", metric, device=device, **params)
    assert_allclose(tree, hierarchy.linkage(listed, "average"), 1e-12)


def test_reads_the_upper_triangle_and_writes_nothing():
    D = RNG.uniform(1, 2, (300, 300))
    before, expected = D.copy(), hierarchy.linkage(squareform(D, checks=False), "complete")
    assert_array_equal(linkage(D, "complete", "precomputed"), expected)
    assert_array_equal(D, before)


@pytest.mark.parametrize(("traversal", "width"), [("tree", 2), ("product", 20), ("difference", 7)])
def test_ward_by_search(backend, device, searching, monkeypatch, traversal, width):
    build = backend.search.build_index
    monkeypatch.setattr(backend.search, "build_index", lambda X, p: build(X, p, traversal))
    X = np.random.default_rng(1).normal(size=(300, width))
    assert_allclose(linkage(X, "ward", device=device), hierarchy.linkage(X, "ward"), 1e-12)


def test_ward_by_search_with_ties(device, searching):
    for X in HARD.values():
        tree = linkage(X, "ward", device=device)
        assert_cheapest_merges(tree, cdist(X, X), "ward")
        assert_array_equal(tree, linkage(X, "ward", device="cpu"))


@pytest.mark.parametrize("shape", ["chain", "lattice"])
def test_ward_needs_few_searches_where_few_pairs_are_mutual(shape):
    X = np.arange(40_000.0)[:, None] ** 2
    if shape == "lattice":
        X = np.indices((200, 200)).reshape(2, -1).T
    left = []
    with progress.reporting(lambda stage, done, total: left.append((stage, total - done))):
        tree = linkage(X, "ward", device="cpu")
    many = [n for stage, n in left if stage == "merging clusters" and n > 5000]
    assert 0 < len(many) < 30
    # Ward's costs add up to twice the sum of squares, for any tree.
    assert_allclose((tree[:, 2] ** 2).sum(), 2 * len(X) * X.var(axis=0).sum())


def test_ward_on_a_chain_equals_scipy(searching):
    X = np.arange(1500.0)[:, None] ** 1.7
    assert_allclose(linkage(X, "ward", device="cpu"), hierarchy.linkage(X, "ward"), 1e-9)


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_centroids_keep_their_digits_beside_an_offset(method):
    X = CLOUD * 1e-3 + [1.7e9, -4e11, 0]
    assert_allclose(linkage(X, method), hierarchy.linkage(X, method), 1e-9)


@pytest.mark.parametrize("method", ["average", "complete"])
def test_goes_on_without_a_matrix(device, little_memory, method):
    X = np.concatenate([CLOUD, CLOUD[:5]])
    assert_cheapest_merges(linkage(X, method, device=device), cdist(X, X), method)


def test_weighted_names_the_matrix_that_it_lacks(device, little_memory):
    with pytest.raises(MemoryError, match=r"67 distinct rows needs a matrix of 3\.59e-05 GB"):
        linkage(CLOUD, "weighted", device=device)


def test_optimal_ordering():
    ours, theirs = (f(CLOUD, "average", "euclidean", True) for f in (linkage, hierarchy.linkage))
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("method", ["ward", "complete", "average", "single"])
@pytest.mark.parametrize("cut", [(1, None), (9, None), (67, None), (None, 0.9)])
@pytest.mark.parametrize("graph", [None, lambda X: kneighbors_graph(X, 4)])
def test_equals_scikit_learn(method, cut, graph):
    settings = {"linkage": method, "distance_threshold": cut[1], "connectivity": graph}
    ours, theirs = (
        kind(cut[0], compute_distances=True, **settings).fit(CLOUD)
        for kind in (AgglomerativeClustering, cluster.AgglomerativeClustering)
    )
    assert_allclose(ours.distances_, theirs.distances_)
    assert_array_equal(np.sort(ours.children_), np.sort(theirs.children_))
    assert (ours.n_leaves_, ours.n_connected_components_) == (67, 1)
    assert ours.n_clusters_ == theirs.n_clusters_
    assert len(set(zip(ours.labels_, theirs.labels_, strict=True))) == ours.n_clusters_
    if method != "single":  # where scikit-learn orders two children by its spanning tree
        assert_array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize("method", ["ward", "average", "single"])
@pytest.mark.parametrize(("k", "whole"), [(5, False), (100, "auto"), (100, True), (119, False)])
def test_merging_under_a_graph_stops_where_scikit_learns_does(method, k, whole):
    X = np.random.default_rng(0).normal(size=(120, 3))
    settings = {"linkage": method, "connectivity": kneighbors_graph(X, 6)}
    ours, theirs = (
        kind(k, compute_full_tree=whole, **settings).fit(X)
        for kind in (AgglomerativeClustering, cluster.AgglomerativeClustering)
    )
    assert len(ours.children_) == len(ours.distances_) == 120 - (1 if whole is True else k)
    assert_array_equal(ours.labels_, theirs.labels_)


def test_connectivity_under_any_metric_and_in_pieces():
    line, X = np.eye(4, k=1) * [1, 1, 0, 1], [[0, 0], [1, 3], [1, 4], [9, 9]]
    model = AgglomerativeClustering(linkage="complete", metric="chebyshev", connectivity=line)
    with pytest.warns(UserWarning, match="connected components"):
        model.fit(X)
    assert model.n_connected_components_ == 2
    assert_array_equal(model.distances_, [1, 3, 8])


def test_clusters_at_the_threshold_stay_apart():
    model = AgglomerativeClustering(None, linkage="single", distance_threshold=2)
    assert model.fit([[0], [1], [3]]).n_clusters_ == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linkage(CLOUD, "wards"), "method must be one of"),
        (lambda: linkage(CLOUD, "ward", "cosine"), "needs the Euclidean metric"),
        (lambda: linkage(np.ones(4)), "condensed matrix"),
        (lambda: linkage(CLOUD * 1e160, "average"), "overflow"),
        (lambda: linkage(abs(CLOUD), "average", "precomputed"), "square"),
        (lambda: AgglomerativeClustering(68).fit(CLOUD), "n_samples=67 should be >= n_clusters=68"),
        (lambda: AgglomerativeClustering(distance_threshold=1).fit(CLOUD), "Exactly one"),
        (lambda: AgglomerativeClustering(connectivity=1, device="cuda").fit(CLOUD), "device"),
        (lambda: DIANA(0).fit(CLOUD), "n_clusters must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kind", [AgglomerativeClustering, DIANA])
def test_scikit_learn_conventions(kind):
    check_estimator(kind(), on_skip=None)


@pytest.mark.parametrize(
    "flags", ["agglomerative --linkage average --distance-threshold 3", "diana -k 3"]
)
def test_command(tmp_path, capsys, flags):
    np.save(tmp_path / "points.npy", [[0.0], [1], [5], [7], [20]])
    main(["cluster", str(tmp_path / "points.npy"), "-a", *flags.split()])
    assert "2, 2, 1" in capsys.readouterr().out


def test_linkage_takes_its_data_under_scipys_name_or_ours():
    expected = hierarchy.linkage(y=CLOUD)
    assert_allclose(linkage(y=pdist(CLOUD), device="cpu"), expected, 1e-12)
    assert_allclose(linkage(X=CLOUD, device="cpu"), expected, 1e-12)
    for arguments in ({}, {"X": CLOUD, "y": CLOUD}):
        with pytest.raises(ValueError, match="needs its data once"):
            linkage(**arguments)


@pytest.mark.parametrize("call", [linkage, AgglomerativeClustering().fit, DIANA().fit])
def test_distances_passed_as_points_draw_a_warning(call):
    with pytest.warns(hierarchy.ClusterWarning, match="metric='precomputed'"):
        call(cdist(CLOUD, CLOUD))


def test_other_square_input_draws_no_warning(recwarn):
    distances = cdist(CLOUD, CLOUD)
    linkage(distances, metric="precomputed")
    linkage(distances + np.eye(len(CLOUD)))
    linkage(np.triu(distances))
    assert not recwarn
