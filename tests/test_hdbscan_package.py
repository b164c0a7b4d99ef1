"""`gpuclust.hdbscan`, and what `gpuclust.HDBSCAN` shares with it, against the hdbscan package."""

import inspect
import pickle

import hdbscan as package
import networkx
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.cluster.hierarchy import fcluster
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust import hdbscan
from gpuclust.inputs.arrays import to_host

RNG = np.random.default_rng(0)
BLOBS = make_blobs(400, 3, centers=7, cluster_std=np.linspace(0.4, 1.6, 7), random_state=4)[0]
ROWS = RNG.permutation(np.vstack([BLOBS, RNG.uniform(-12, 12, (60, 3))]))
X, NEW = ROWS[:360], np.vstack([ROWS[350:], [[90, 90, 90]]])  # some fitted rows, and a far one
SETTINGS = [
    {},
    {"min_samples": 1},
    {"min_samples": 4, "cluster_selection_method": "leaf"},
    {"min_samples": 3, "cluster_selection_epsilon": 2.0},
    {"min_samples": 3, "cluster_selection_epsilon_max": 4.0},
    {"min_samples": 3, "max_cluster_size": 45},
    {"metric": "manhattan", "alpha": 1.3, "algorithm": "generic"},
]


def both(rows=X, size=10, **parameters):
    exact = {"approx_min_span_tree": False, "gen_min_span_tree": True} | parameters
    theirs = package.HDBSCAN(size, core_dist_n_jobs=1, **exact).fit(rows)
    return hdbscan.HDBSCAN(size, device="cpu", **exact).fit(rows), theirs


def on_our_tree(**parameters):
    """The package breaks ties its own way, so for exact comparisons it is handed our trees."""
    ours, theirs = both(**parameters)
    theirs.labels_, theirs.probabilities_ = ours.labels_, ours.probabilities_
    theirs.condensed_tree_ = ours.condensed_tree_.to_numpy()
    theirs.single_linkage_tree_ = ours.single_linkage_tree_.to_numpy()
    theirs.minimum_spanning_tree_ = ours.minimum_spanning_tree_.to_numpy()
    theirs.generate_prediction_data()
    return ours, theirs


def heights(model):
    return model.single_linkage_tree_.to_numpy()[:, 2]


def test_the_parameters_are_the_packages():
    def defaults(cls):
        listed = inspect.signature(cls).parameters.values()
        return [(p.name, p.name == "memory" or p.default) for p in listed if p.name != "device"]

    assert defaults(hdbscan.HDBSCAN) == defaults(package.HDBSCAN)
    assert clone(hdbscan.HDBSCAN(7, p=3)).get_params()["p"] == 3


@pytest.mark.parametrize("parameters", SETTINGS, ids=str)
def test_a_fit_has_the_packages_heights_and_clusters(parameters):
    ours, theirs = both(**parameters)
    assert_allclose(heights(ours), heights(theirs), rtol=1e-12)
    assert ours.labels_.max() == theirs.labels_.max() > 1
    assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.97
    assert np.mean(np.isclose(ours.probabilities_, theirs.probabilities_)) > 0.97


def test_without_ties_every_result_is_the_packages():
    ours, theirs = both(min_samples=1)
    their_label = theirs.labels_[np.unique(ours.labels_, return_index=True)[1][1:]]
    renamed = np.append(their_label, -1)
    assert_array_equal(renamed[ours.labels_], theirs.labels_)
    for name in ("probabilities_", "outlier_scores_", "relative_validity_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)
    assert_allclose(ours.cluster_persistence_, theirs.cluster_persistence_[their_label])
    assert adjusted_rand_score(ours.dbscan_clustering(1.0), theirs.dbscan_clustering(1.0)) == 1
    theirs.generate_prediction_data()
    labels, strengths = hdbscan.approximate_predict(ours, NEW)
    assert_allclose([renamed[labels], strengths], package.approximate_predict(theirs, NEW))
    # What noise adds up to depends on which of two sibling clusters has the lower number.
    members, shares = ours.labels_ >= 0, package.all_points_membership_vectors(theirs)
    found = hdbscan.all_points_membership_vectors(ours)
    assert_allclose(found[members], shares[members][:, their_label], atol=1e-6)
    assert_array_equal(their_label[found.argmax(axis=1)], shares.argmax(axis=1))


@pytest.mark.parametrize("parameters", SETTINGS, ids=str)
def test_on_one_tree_the_functions_give_the_packages_numbers(parameters):
    ours, theirs = on_our_tree(**parameters)
    for name, arguments in {
        "approximate_predict": (NEW, True),
        "approximate_predict_scores": (NEW,),
        "membership_vector": (NEW,),
        "all_points_membership_vectors": (),
    }.items():
        found = getattr(hdbscan, name)(ours, *arguments)
        # The package rounds a new row's density to float32.
        assert_allclose(found, getattr(package, name)(theirs, *arguments), atol=1e-5, err_msg=name)
    assert ours.relative_validity_ == pytest.approx(theirs.relative_validity_)
    for label, pair in enumerate(zip(ours.exemplars_, theirs.exemplars_, strict=True)):
        assert_array_equal(*(np.sort(rows, axis=0) for rows in pair))
        for name in ("weighted_cluster_centroid", "weighted_cluster_medoid"):
            assert_allclose(getattr(ours, name)(label), getattr(theirs, name)(label))


def test_the_validity_of_a_single_cluster_and_of_none():
    ours, theirs = on_our_tree(rows=RNG.normal(size=(60, 2)), size=25, allow_single_cluster=True)
    assert ours.labels_.max() == 0
    assert ours.relative_validity_ == pytest.approx(theirs.relative_validity_)
    assert ours.reselect(allow_single_cluster=False).relative_validity_ == 0


@pytest.mark.parametrize(
    ("rows", "parameters"),
    [
        (X, {"metric": "minkowski", "p": 3, "algorithm": "generic"}),  # its trees ignore p
        (X, {"metric": "seuclidean", "V": np.array([1.0, 2, 3])}),
        (cdist(X, X), {"metric": "precomputed"}),
        (sparse.csr_matrix(cdist(X[:80], X[:80])), {"metric": "precomputed"}),
        (X[:6], {}),  # fewer rows than min_samples
    ],
)
def test_other_inputs_have_the_packages_heights(rows, parameters):
    assert_allclose(*map(heights, both(rows, **parameters)), rtol=1e-9)


def test_rows_that_are_not_finite_are_noise():
    rows = np.vstack([[[np.nan, 0, 0], [np.inf, 0, 0]], X])
    ours, theirs = both(rows, min_samples=1)
    assert_array_equal(ours.labels_ == -1, theirs.labels_ == -1)
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    assert_allclose(ours.outlier_scores_, theirs.outlier_scores_, atol=1e-12)
    assert ours.condensed_tree_[:2].tolist() == theirs.condensed_tree_.to_numpy()[:2].tolist()
    plain = hdbscan.HDBSCAN(10, 1, device="cpu").fit(X)
    assert_array_equal(ours.membership_vectors()[2:], plain.membership_vectors())
    assert_array_equal(ours.exemplars_[0], plain.exemplars_[0])
    labels, strengths, anchors = hdbscan.approximate_predict(ours, rows[:3], True)
    assert [*labels[:2], *strengths[:2], *anchors] == [-1, -1, 0, 0, -1, -1, 2]


def test_copies_of_a_row_leave_soft_membership_finite():
    rows = np.vstack([X, np.repeat(X[:3], 15, axis=0), np.full((15, 3), 40.0)])
    model = hdbscan.HDBSCAN(10, device="cpu").fit(rows)
    members = np.flatnonzero(model.labels_[360:] >= 0) + 360
    for shares in (model.membership_vectors(), model.membership_vectors(rows)):
        assert (shares >= 0).all() and (shares.sum(axis=1) < 1 + 1e-9).all()
        assert_array_equal(shares.argmax(axis=1)[members], model.labels_[members])
    assert np.isfinite(hdbscan.approximate_predict_scores(model, rows)).all()


def test_without_clusters_new_rows_are_noise():
    model = hdbscan.HDBSCAN(200, device="cpu").fit(X)
    assert_array_equal(hdbscan.all_points_membership_vectors(model), np.zeros(len(X)))
    assert set(hdbscan.approximate_predict(model, NEW)[0]) == {-1} and model.exemplars_ == []


def test_the_function_returns_the_packages_arrays():
    ours, theirs = (m.hdbscan(X, 10, 1, approx_min_span_tree=False) for m in (hdbscan, package))
    assert [(a.shape, a.dtype) for a in ours[:5]] == [(a.shape, a.dtype) for a in theirs[:5]]
    assert_allclose(ours[1], theirs[1])
    assert ours[5] is None


def test_a_device_gives_the_same_answers(device):
    def answers(device):
        model = hdbscan.HDBSCAN(10, 3, device=device).fit(X[:150].astype(np.float32))
        new = NEW[:20].astype(np.float32)
        return *hdbscan.approximate_predict(model, new), model.membership_vectors(new)

    for found, expected in zip(answers(device), answers("reference"), strict=True):
        assert_array_equal(to_host(found), expected)


def test_exemplars_are_of_the_kind_of_the_input(backend):
    rows = X[:150].astype(np.float32)
    expected = gpuclust.HDBSCAN(10, device="cpu").fit(rows).exemplars_
    found = gpuclust.HDBSCAN(10, device=backend.name).fit(backend.asarray(rows)).exemplars_
    assert {type(each) for each in found} == {type(backend.asarray(rows))}
    assert_array_equal(np.vstack([*map(to_host, found)]), np.vstack(expected))


def test_sparse_rows_have_exemplars_and_a_picture():
    model, dense = (gpuclust.HDBSCAN(10, device="cpu").fit(r) for r in (sparse.csr_array(X), X))
    assert_array_equal(sparse.vstack(model.exemplars_).toarray(), np.vstack(dense.exemplars_))
    drawn = model.minimum_spanning_tree_.plot(Figure().subplots()).collections[0]
    assert len(drawn.get_segments()) == len(X) - 1


def test_reselecting_and_pickling_keep_the_packages_count():
    model = pickle.loads(pickle.dumps(hdbscan.HDBSCAN(10, device="cpu").fit(X)))
    finer = model.reselect(min_cluster_size=4)
    assert finer.min_samples == 10
    assert_array_equal(finer.predict(NEW), clone(finer).fit(X).predict(NEW))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"cluster_selection_persistence": 0.1}, "cluster_selection_persistence=0.1 is not supp"),
        ({"match_reference_implementation": True}, "not supported"),
        ({"min_samples": 0}, "min_samples must be an integer of at least 1, got 0"),
        ({"cluster_selection_epsilon": 2, "cluster_selection_epsilon_max": 1}, "must be at least"),
        ({"min_cluster_sise": 4}, "no parameter 'min_cluster_sise'"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ValueError, match=message):
        hdbscan.HDBSCAN(**parameters).fit(X)


def test_another_librarys_model_is_refused():
    with pytest.raises(ValueError, match=r"got a hdbscan\.hdbscan_\.HDBSCAN"):
        hdbscan.approximate_predict(package.HDBSCAN(), NEW)


def test_our_own_class_takes_the_speed_options_and_has_the_attributes():
    hints = {"algorithm": "boruvka_kdtree", "approx_min_span_tree": True, "core_dist_n_jobs": -1}
    model = gpuclust.HDBSCAN(10, 2, memory="nowhere", device="cpu", **hints).fit(X)
    theirs = both(min_samples=1)[1]
    assert model.relative_validity_ == pytest.approx(theirs.relative_validity_)
    assert sorted(map(np.sum, model.exemplars_)) == pytest.approx(
        sorted(map(np.sum, theirs.exemplars_))
    )
    assert [set(model.predict(rows)) for rows in model.exemplars_] == [
        {label} for label in range(model.labels_.max() + 1)
    ]
    assert_array_equal(hdbscan.membership_vector(model, NEW), model.membership_vectors(NEW))
    assert not hasattr(gpuclust.HDBSCAN(metric="precomputed").fit(cdist(X, X)), "exemplars_")


@pytest.mark.parametrize(
    "tree", ["condensed_tree_", "single_linkage_tree_", "minimum_spanning_tree_"]
)
def test_a_tree_converts_as_the_packages_does_and_stays_an_array(tree):
    ours, theirs = (getattr(model, tree) for model in on_our_tree())
    ours = pickle.loads(pickle.dumps(ours))
    assert_frame_equal(ours.to_pandas(), theirs.to_pandas())
    assert networkx.utils.graphs_equal(ours.to_networkx(), theirs.to_networkx())
    assert {type(ours.to_numpy()), type(ours[:3]), type(ours == ours)} == {np.ndarray}


def test_the_linkage_is_cut_by_scipy_and_by_its_own_method():
    tree = gpuclust.HDBSCAN(10, device="cpu").fit(X).single_linkage_tree_
    assert adjusted_rand_score(tree.get_clusters(2.0, 1), fcluster(tree, 2.0, "distance")) == 1


def test_the_trees_draw_themselves():
    model = hdbscan.HDBSCAN(10, device="cpu").fit(X)
    first, second, third = Figure().subplots(3)
    style = {"select_clusters": True, "label_clusters": True, "selection_palette": ["red", "blue"]}
    assert model.condensed_tree_.plot(axis=first, **style) is first
    assert sorted(int(text.get_text()) for text in first.texts) == sorted({*model.labels_} - {-1})
    assert {(1, 0, 0, 1), (0, 0, 1, 1)} < {tuple(c.get_facecolor()[0]) for c in first.collections}
    model.single_linkage_tree_.plot(second, truncate_mode="lastp", p=12, cmap="viridis")
    assert len(second.get_xticks()) == 12
    model.minimum_spanning_tree_.plot(third, edge_cmap="viridis", node_size=8)
    assert_array_equal(third.collections[0].get_array(), heights(model))
