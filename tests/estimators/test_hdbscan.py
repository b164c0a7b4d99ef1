"""HDBSCAN against its definition, scikit-learn and R."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import HDBSCAN
from gpuclust.algorithms.density import core_distances
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.estimators import _hdbscan_fitted
from gpuclust.hierarchy.selection import outlier_scores
from gpuclust.inputs.arrays import to_host
from tests.backend import hard_points as hard
from tests.peak_memory import traced

X = hard.points(hard.blobs, 200, 3, np.float32, seed=3)


def renumbered(labels):
    numbers = {}
    return [label if label < 0 else numbers.setdefault(label, len(numbers)) for label in labels]


def theirs(X, **parameters):
    return cluster.HDBSCAN(copy=True, **parameters).fit(X)


def by_definition(X, min_size, min_samples):
    """Remove all edges of each weight in turn, from the greatest down, and keep the best."""
    D = cdist(X, X)
    core = np.sort(D)[:, min_samples - 1]
    reach = np.maximum(D, np.maximum.outer(core, core))

    def best(rows, birth, is_root=False):
        alive, stability, below, chosen = rows, 0.0, 0.0, []
        for level in np.unique(reach[np.ix_(rows, rows)])[::-1]:
            parts = connected_components(reach[np.ix_(alive, alive)] < level)[1]
            large = [alive[parts == p] for p in np.flatnonzero(np.bincount(parts) >= min_size)]
            density = 1 / level if level else np.inf
            stays = len(large[0]) if len(large) == 1 else 0
            stability += (len(alive) - stays) * (density - birth) if stays < len(alive) else 0
            if not stays:
                for value, clusters in (best(part, density) for part in large):
                    below, chosen = below + value, chosen + clusters
                break
            alive = large[0]
        return (below, chosen) if is_root or below > stability else (stability, [rows])

    labels = np.full(len(X), -1)
    for label, rows in enumerate(best(np.arange(len(X)), 0.0, True)[1]):
        labels[rows] = label
    return renumbered(labels)


@pytest.mark.parametrize("kind", [hard.blobs, hard.duplicates, hard.all_equal, hard.lattice])
def test_labels_follow_the_definition_in_any_order_of_rows(device, kind):
    X = hard.points(kind, 60, 3, np.float32)
    model = HDBSCAN(4, 3, device=device).fit(X)
    assert_array_equal(model.labels_, by_definition(X, 4, 3))
    order = np.random.default_rng(0).permutation(60)
    shuffled = HDBSCAN(4, 3, device=device).fit(X[order])
    assert_array_equal(shuffled.labels_, renumbered(model.labels_[order]))
    assert_array_equal(shuffled.probabilities_, model.probabilities_[order])
    assert_array_equal(shuffled.outlier_scores_, model.outlier_scores_[order])


@pytest.mark.parametrize("alpha", [1.0, 0.6, 2.5])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine", "precomputed"])
def test_heights_and_cuts_equal_scikit_learns(metric, alpha):
    data = {"haversine": X[:, :2] / 8, "precomputed": cdist(X, X)}.get(metric, X).astype(float)
    model = HDBSCAN(6, metric=metric, alpha=alpha, device="cpu").fit(data)
    D = data if metric == "precomputed" else pairwise_distances(data, metric=metric)
    core = np.sort(D)[:, 5]
    reach = np.maximum(D / alpha, np.maximum.outer(core, core)) * (1 - np.eye(len(D)))
    other = theirs((reach + reach.T) / 2, min_samples=1, metric="precomputed")
    if metric == "euclidean":
        other = theirs(data, min_samples=6, alpha=alpha)
    heights = other._single_linkage_tree_["value"]
    assert_allclose(model.single_linkage_tree_[:, 2], heights, rtol=1e-9)
    assert_allclose(model.core_distances_, core, rtol=1e-9)
    for cut in heights[::25] * (1 + 1e-7):
        assert_array_equal(model.dbscan_clustering(cut), renumbered(other.dbscan_clustering(cut)))
    assert_array_equal(model.predict(data), model.labels_)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 25},
        {"allow_single_cluster": True, "min_cluster_size": 120},
    ],
    ids=str,
)
def test_selection_equals_scikit_learns_where_no_heights_tie(options):
    ours = HDBSCAN(9, 2, device="cpu").fit(X).reselect(**{"min_cluster_size": 5, **options})
    other = theirs(X, min_samples=2, **options)
    assert_array_equal(ours.labels_, renumbered(other.labels_))
    assert_allclose(ours.probabilities_, other.probabilities_)
    assert_array_equal(HDBSCAN(**ours.get_params()).fit_predict(X), ours.labels_)
    assert_allclose(ours.approximate_predict(X), (ours.labels_, ours.probabilities_))


def test_epsilon_undoes_the_splits_below_it():
    line = np.add.outer([0, 10, 40, 52, 200], np.arange(4) * 1.0).reshape(-1, 1)
    model = HDBSCAN(3, 2, device="cpu").fit(line)
    wanted = {0: [0, 1, 2, 3, 4], 8: [0, 0, 1, 2, 3], 30: [0, 0, 0, 0, 1], 500: [0, 0, 0, 0, 1]}
    for epsilon, labels in wanted.items():
        assert model.reselect(cluster_selection_epsilon=epsilon).labels_[::4].tolist() == labels
    assert not model.reselect(
        cluster_selection_epsilon=500, allow_single_cluster=True
    ).labels_.any()


def test_centres_equal_scikit_learns(device):
    ours = HDBSCAN(9, 2, store_centers="both", device=device).fit(X)
    other = theirs(X, min_cluster_size=9, min_samples=2, store_centers="both")
    order = [other.labels_[ours.labels_ == label][0] for label in range(len(ours.medoids_))]
    assert_allclose(ours.centroids_, other.centroids_[order])
    assert_array_equal(ours.medoids_, other.medoids_[order])
    assert not hasattr(ours.reselect(store_centers="medoid"), "centroids_")


def test_whole_weights_act_as_repeats(device):
    weights = np.random.default_rng(0).choice([0, 1, 1, 1, 2, 3, 12], len(X))
    rows = np.repeat(np.arange(len(X)), weights)
    weighted = HDBSCAN(10, 6, device=device).fit(X, sample_weight=weights)
    repeated = HDBSCAN(10, 6, device="cpu").fit(X[rows])
    for name in ("labels_", "probabilities_", "outlier_scores_", "core_distances_"):
        assert_allclose(getattr(weighted, name)[rows], getattr(repeated, name), err_msg=name)
    assert_array_equal(weighted.dbscan_clustering(0.9)[rows], repeated.dbscan_clustering(0.9))
    assert_array_equal(weighted.predict(X + 0.1), repeated.predict(X + 0.1))
    assert (weighted.labels_[weights == 0] == -1).all()


def test_light_rows_look_further(device):
    light = HDBSCAN(2, 2, device=device).fit(X, sample_weight=0.1)
    assert_array_equal(light.labels_, HDBSCAN(20, 20, device="cpu").fit_predict(X))


def test_long_lists_are_searched_in_batches(monkeypatch):
    whole = HDBSCAN(8, 40, device="cpu").fit(X)
    monkeypatch.setattr(CpuBackend, "scratch_bytes", lambda self: 100_000)
    assert core_distances.MOST_KEPT < 40
    batched = HDBSCAN(8, 40, device="cpu").fit(X)
    assert_array_equal(batched.minimum_spanning_tree_, whole.minimum_spanning_tree_)


def test_rows_that_are_not_finite_get_scikit_learns_codes(device):
    spoiled = X.copy()
    spoiled[0, 1], spoiled[7, 0] = np.nan, -np.inf
    model, other = (
        HDBSCAN(9, 2, device=device).fit(spoiled),
        theirs(spoiled, min_cluster_size=9, min_samples=2),
    )
    assert_array_equal(model.labels_, renumbered(other.labels_))
    assert_allclose(model.probabilities_, other.probabilities_)
    assert_array_equal(model.predict(spoiled), model.labels_)
    assert_array_equal(model.predict(spoiled[:1]), [-3])
    assert model.dbscan_clustering(1.0)[[0, 7]].tolist() == [-3, -2]
    assert is_valid_linkage(model.single_linkage_tree_)
    assert not model.membership_vectors()[[0, 7]].any()


def test_precomputed_distances_may_be_infinite_or_rounded(device):
    D = cdist(X, X)
    want = HDBSCAN(9, device="cpu").fit(X)
    rounded = HDBSCAN(9, metric="precomputed", device=device).fit(D + np.triu(D) * 1e-9)
    assert_array_equal(rounded.labels_, want.labels_)
    assert_allclose(rounded.membership_vectors(), want.membership_vectors(), rtol=1e-6)
    halves = np.arange(200) % 2
    D[halves[:, None] != halves] = np.inf
    assert_array_equal(HDBSCAN(60, 3, metric="precomputed", device=device).fit_predict(D), halves)


def test_new_rows_join_clusters_or_noise(device, monkeypatch, tmp_path):
    model = pickle.loads(pickle.dumps(HDBSCAN(9, device=device).fit(X)))
    firm = np.flatnonzero(model.probabilities_ == 1)
    queries = np.vstack([X[firm] + np.float32(1e-3), np.float32([[90, 90, 90]])])
    labels, strengths = model.approximate_predict(queries)
    assert_array_equal(labels, [*model.labels_[firm], -1])
    assert strengths[:-1].min() > 0.9 and strengths[-1] == 0

    shares = model.membership_vectors(queries)
    assert_array_equal(shares.argmax(axis=1)[:-1], labels[:-1])
    assert shares.sum(axis=1).max() <= 1 + 1e-12 and shares[-1].sum() < 0.02
    whole = model.membership_vectors()
    monkeypatch.setattr(_hdbscan_fitted, "_SHARES_PER_BATCH", 300)
    out = np.lib.format.open_memmap(tmp_path / "shares.npy", "w+", np.float32, whole.shape)
    assert_allclose(model.membership_vectors(X, out=out), whole, rtol=1e-6)


def test_the_condensed_tree_accounts_for_every_row():
    table = HDBSCAN(9, device="cpu").fit(X).condensed_tree_
    assert_array_equal(np.sort(table["child"][table["child"] < 200]), np.arange(200))
    sizes = np.bincount(table["parent"], table["child_size"])
    splits = table[table["child"] >= 200]
    assert sizes[200] == 200 and len(splits) >= 2
    assert_array_equal(sizes[splits["child"]], splits["child_size"])


def test_one_or_two_rows(device):
    assert HDBSCAN(2, 1, device=device).fit_predict(X[:1]).tolist() == [-1]
    assert HDBSCAN(2, device=device).fit_predict(X[:2]).tolist() == [-1, -1]
    assert HDBSCAN(2, allow_single_cluster=True, device=device).fit_predict(X[:2]).tolist() == [
        0,
        0,
    ]


def test_a_long_chain_and_large_piles_need_no_recursion_and_no_pairs():
    chain = np.cumsum(np.arange(30_000.0)).reshape(-1, 1)
    model, peak = traced(HDBSCAN(5, 2, device="cpu").fit, chain)
    assert_array_equal(model.minimum_spanning_tree_[:, 2], np.arange(1, 30_000))
    assert peak < 100e6
    piles = np.arange(30_000) % 3
    labels, peak = traced(HDBSCAN(device="cpu").fit_predict, piles[:, None] ** 2.0)
    assert_array_equal(labels, piles)
    assert peak < 100e6


@pytest.mark.parametrize("kind", ["host", "device", "sparse", "precomputed"])
def test_nothing_follows_the_callers_arrays(backend, device, kind):
    rows = cdist(X, X) if kind == "precomputed" else X.astype(float)
    convert = {"device": backend.asarray, "sparse": sparse.csr_array}.get(kind, np.asarray)
    data, queries, weights = convert(rows.copy()), convert(rows), np.ones(len(X))
    metric, centers = (kind, None) if kind == "precomputed" else ("euclidean", "centroid")
    model = HDBSCAN(9, metric=metric, device=device).fit(data, sample_weight=weights)

    def answers():
        again = model.reselect(store_centers=centers)
        found = [model.predict(queries), model.membership_vectors(), model.condensed_tree_]
        return [to_host(each).tolist() for each in [*found, getattr(again, "centroids_", X)]]

    before = answers()
    for array in (data.data if kind == "sparse" else data, weights, model.labels_):
        array[...] = 0
    assert answers() == before


def test_long_lists_of_neighbours_take_bounded_memory_by_default(monkeypatch):
    monkeypatch.setattr(core_distances, "_MOST_NEIGHBORS", 2**16)
    points = np.random.default_rng(0).random((3000, 2))
    HDBSCAN(40, device="cpu").fit(points[:100]).predict(points[:9])  # compiles
    model, fitting = traced(HDBSCAN(400, device="cpu").fit, points)
    labels, predicting = traced(model.predict, points)
    assert_array_equal(labels, model.labels_)
    assert max(fitting, predicting) < 3000 * 400 * 12 / 2


@pytest.mark.parametrize("copies", [6, 30])
def test_copies_do_not_make_outliers_of_the_rows_around_them(copies):
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=(150, 2))
    points = np.vstack([cloud, np.zeros((copies, 2)), cloud + 30, [[-25, 0]]])
    model = HDBSCAN(20, 5, device="cpu").fit(points)
    scores, own = model.outlier_scores_, slice(0, 150)
    assert len(set(model.labels_[own])) == 1 and not scores[150 : 150 + copies].any()
    assert scores[own].max() < scores[-1] < 1
    assert np.corrcoef(scores[own].argsort().argsort(), np.hypot(*cloud.T))[0, 1] > 0.7
    assert model.probabilities_[own].min() > 0 and model.membership_vectors()[own, 0].min() > 0
    assert_allclose(model.approximate_predict(points), (model.labels_, model.probabilities_))


def test_a_few_rows_beside_a_pile_are_outliers():
    model = HDBSCAN(device="cpu").fit([[0.0]] * 20 + [[9.0]])
    assert model.outlier_scores_.tolist() == [0] * 20 + [1]


def test_centroids_lie_on_the_sphere(device):
    ring = np.linspace(-np.pi, np.pi, 12, endpoint=False)
    pole = np.column_stack([np.full(12, 1.55), ring])
    date_line = np.column_stack([0.3 + np.sin(ring) / 99, np.cos(ring) / 99 % (2 * np.pi) - np.pi])
    model = HDBSCAN(8, 2, metric="haversine", store_centers="centroid", device=device)
    north, east = model.fit(np.vstack([pole, date_line])).centroids_
    assert_allclose([north[0], east[0], abs(east[1])], [np.pi / 2, 0.3, np.pi], atol=1e-3)

    angles = np.add.outer([0.0, 2.0], np.linspace(-0.1, 0.1, 12)).ravel()
    rows = np.column_stack([np.cos(angles), np.sin(angles)]) * 2.0 ** np.arange(24)[:, None]
    for data in (rows, sparse.csr_array(rows)):
        found = model.set_params(metric="cosine").fit(data).centroids_
        assert_allclose(found, [[1, 0], [np.cos(2), np.sin(2)]], atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("radius", [1.5, 3.0])
def test_a_graph_in_pieces_equals_the_matrix_with_infinite_gaps(device, radius, weighted):
    points = np.vstack([X[:90], X[:20] + 99, X[:1], [[-99, 0, 0]]])
    D, weights = cdist(points, points), np.resize([0.5, 1, 2], 112) if weighted else None
    graph = sparse.csr_array((D[radius >= D], np.nonzero(radius >= D)))
    found, expected = (
        HDBSCAN(5, 3, metric="precomputed", device=device).fit(data, sample_weight=weights)
        for data in (graph, np.where(radius >= D, D, np.inf))
    )
    assert found.labels_.max() > 0 and found.labels_[-1] == -1
    for name in ("labels_", "probabilities_", "outlier_scores_", "core_distances_"):
        assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)
    assert_array_equal(found.predict(graph), found.labels_)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"min_cluster_size": 1}, X, "min_cluster_size must be"),
        ({"min_samples": 201}, X, "n_samples=200.*got 201"),
        ({"alpha": 0}, X, "alpha must be"),
        ({"cluster_selection_method": "best"}, X, "'eom', 'leaf'"),
        ({"metric": "precomputed"}, X, "square"),
        ({"metric": "precomputed"}, np.triu(np.ones((9, 9))), r"symmetric.*X\[0, 1\]"),
        ({"metric": "precomputed"}, np.full((9, 9), np.nan), "NaN"),
        ({"metric": "precomputed", "store_centers": "both"}, X, "needs coordinates"),
    ],
)
def test_bad_arguments_are_named(options, data, message):
    with pytest.raises(ValueError, match=message):
        HDBSCAN(device="cpu", **options).fit(data)


def test_reselect_refuses_what_needs_a_search():
    with pytest.raises(ValueError, match="got 'min_samples'"):
        HDBSCAN(device="cpu").fit(X).reselect(min_samples=3)


def test_scikit_learns_checks():
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    numbering = dict.fromkeys(checks, "it shuffles the rows, which renumbers the clusters")
    check_estimator(HDBSCAN(device="cpu"), expected_failed_checks=numbering, on_skip=None)


def test_agrees_with_r(shared_data):
    points = pd.read_csv(shared_data / "shapes/other_hdbscan.csv").iloc[:, :2]
    (path,) = (shared_data / "expected/r_dbscan").glob("*.csv")
    expected = pd.read_csv(path)
    model = HDBSCAN(15, device="cpu").fit(points)
    differing = (model.labels_ < 0) != (expected["hdbscan_minpts15"] == 0)
    assert differing.sum() <= 5  # R undoes equal merges one by one
    assert (
        adjusted_rand_score(model.labels_[~differing], expected["hdbscan_minpts15"][~differing])
        == 1
    )

    # R measures GLOSH against the lowest merge in a cluster, not the height at which it ends.
    tree, (first, _, heights) = model._tree, model.minimum_spanning_tree_.T
    lowest = np.full(len(tree.parents), np.inf)
    np.minimum.at(lowest, tree.homes[first.astype(int)], heights)
    in_rs_terms = outlier_scores(tree._replace(deaths=lowest))
    early = tree.exits > tree.deaths[tree.homes]
    # A few of its scores differ in further ways.
    assert np.isclose(in_rs_terms, expected["glosh"])[early].mean() > 0.95


def test_glosh_compares_a_rows_density_with_its_nearest_peak():
    line = [[0], [1], [2], [6], [20], [22], [24], [100]]
    model = HDBSCAN(3, 2, device="cpu").fit(line)
    assert_allclose(model.outlier_scores_, [0, 0, 0, 1 - 1 / 4, 0, 0, 0, 1 - 1 / 76])
    assert_allclose(model.cluster_persistence_, [1 - 1 / 14, 1 - 2 / 14])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([np.nan, 0, 1, 1e200], "row 3.*overflow"),
        ([np.inf, 0, 1e-170, 2e-170], "underflows"),
        ([2**60, 2**60 + 1, 2**60 + 2], "beyond 2"),
    ],
)
def test_rows_that_float64_cannot_measure_are_refused(column, message):
    with pytest.raises(ValueError, match=message):
        HDBSCAN(2, device="cpu").fit(np.array(column)[:, None])


def test_an_extreme_row_of_weight_zero_is_left_out():
    model = HDBSCAN(2, device="cpu").fit([[0], [1], [8], [9], [1e200]], None, [1, 1, 1, 1, 0])
    assert model.labels_.tolist() == [0, 0, 1, 1, -1]


def test_the_call_in_bertopics_manual():
    model = HDBSCAN(min_cluster_size=3, prediction_data=True, gen_min_span_tree=True)
    model.fit([[0], [1], [2], [10], [11], [12]], y=None)
    assert_array_equal(model.predict([[1.5], [10.5]]), [0, 1])
