import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, cut_tree
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics.pairwise import nan_euclidean_distances

from gpuclust import DIANA, linkage, progress
from tests.estimators.test_agglomerative import CLOUD, HARD
from tests.tree_oracles import assert_cheapest_merges, splinter, split_heights


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_whole_tree_follows_the_definition(device, metric):
    D = cdist(CLOUD, CLOUD)
    model = DIANA(None, metric=metric, device=device).fit(D if metric == "precomputed" else CLOUD)
    heights = split_heights(D)
    assert_allclose(squareform(cophenet(model.linkage_)), heights, 1e-14)
    last = np.where(np.eye(len(D)), np.inf, heights).min(axis=1)
    assert_allclose(model.divisive_coefficient_, 1 - last.mean() / D.max())
    assert_array_equal(model.labels_, np.arange(len(D)))


def test_a_large_splinter_moves_in_the_right_order(device):
    """With more points than a block has threads, a GPU guesses moves and must check them."""
    X = np.random.default_rng(2).normal(size=(700, 6))
    moved = splinter(cdist(X, X))
    assert_array_equal(DIANA(device=device).fit_predict(X), moved != moved[0])


def test_ties_and_degenerate_input(device):
    for X in HARD.values():
        X = np.round(X * 8)  # whole lengths make the oracle's ties exact
        model = DIANA(None, metric="manhattan", device=device).fit(X)
        if len(X) > 1:
            expected = split_heights(cdist(X, X, "cityblock"))
            assert_array_equal(squareform(cophenet(model.linkage_)), expected)
        assert model.linkage_.shape == (len(X) - 1, 4)
        assert 0 <= model.divisive_coefficient_ <= 1


@pytest.mark.parametrize("name", ["cloud", "lattice", "piles", "equidistant"])
def test_stopping_early_gives_the_top_of_the_tree(name):
    X = HARD.get(name, CLOUD)
    for k in (1, 2, 5, 11):
        early, whole = DIANA(k).fit(X), DIANA(k, compute_full_tree=True).fit(X)
        assert_array_equal(early.labels_, whole.labels_)
        assert_array_equal(early.diameters_, whole.linkage_[::-1, 2][: k - 1])
        assert len(set(early.labels_)) == k
        assert early.linkage_ is None
        if X is CLOUD:
            assert_array_equal(early.labels_, cut_tree(whole.linkage_, k)[:, 0])


def test_a_pile_takes_one_generation():
    stages = []
    with progress.reporting(lambda stage, *_: stages.append(stage)):
        DIANA(None, device="cpu").fit(np.repeat([[0.0], [1.0]], 1500, axis=0))
    assert stages.count("dividing") == 2


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]


def r_distances(folder, name, metric, scaling):
    X = np.array([[float(v or "nan") for v in row[1:]] for row in read_rows(folder / name)])
    if scaling == "stand":
        X = X / np.nanmean(abs(X - np.nanmean(X, axis=0)), axis=0)
    if metric == "manhattan":
        return X, np.nanmean(abs(X[:, None] - X), axis=2) * X.shape[1]
    return X, nan_euclidean_distances(X) if np.isnan(X).any() else cdist(X, X)


def test_trees_and_coefficients_of_r(shared_data):
    folder = shared_data / "expected" / "r_cluster"
    trees, differing = read_rows(folder / "computed_trees.csv"), []
    coefficients = read_rows(folder / "computed_coefficients.csv")
    for case, coefficient in coefficients:
        name, method, metric, scaling = case.split(":")
        X, D = r_distances(folder, f"{name}.csv", metric, scaling)
        if np.isnan(X).any() or (method == "agnes_ward" and metric != "euclidean"):
            X, metric = D, "precomputed"
        if method == "diana":
            model = DIANA(None, metric=metric).fit(X)
            tree, ours = model.linkage_, model.divisive_coefficient_
        else:
            tree = linkage(X, method.removeprefix("agnes_"), metric)
            assert_cheapest_merges(tree, D, method.removeprefix("agnes_"))
            ours = 1 - np.repeat(tree[:, 2], (tree[:, :2] < len(D)).sum(1)).mean() / tree[-1, 2]
        banner = [row for row in trees if row[0] == case]
        order = [int(row[2]) - 1 for row in banner]
        gaps = [float(row[3]) for row in banner[:-1]]
        expected = np.concatenate([np.maximum.accumulate(gaps[i:]) for i in range(len(gaps))])
        found = squareform(squareform(cophenet(tree))[np.ix_(order, order)])
        if not np.allclose([*found, ours], [*expected, float(coefficient)], 1e-9):
            differing.append(case)
            assert method != "diana"
            assert len(np.unique(squareform(D, checks=False).round(9))) < len(found)
    assert len(coefficients) == 72
    assert {case.partition(":")[0] for case in differing} <= {"ruspini"}  # whole numbers, with ties
