"""OPTICS against its definition, scikit-learn and R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import DBSCAN, OPTICS, progress
from gpuclust.backend.cpu.density import ordering
from tests import oracles
from tests.backend import hard_points as hard

X = hard.points(hard.blobs, 150, 3, np.float64)


def by_definition(reduced, core, limit):
    n = len(core)
    reach, predecessors, waiting, rows = np.full(n, np.inf), np.full(n, -1), np.ones(n, bool), []
    for _ in range(n):
        row = np.flatnonzero(waiting)[reach[waiting].argmin()]
        rows.append(row)
        waiting[row] = False
        offers = np.maximum(reduced[row], core[row])
        better = waiting & (offers < reach) & (offers <= limit)
        reach[better], predecessors[better] = offers[better], row
    return rows, reach, predecessors


@pytest.mark.parametrize(
    ("kind", "n", "width", "p"),
    [
        (hard.blobs, 259, 19, 2),
        (hard.lattice, 99, 3, 2),
        (hard.lattice, 99, 2, None),
        (hard.duplicates, 99, 3, 1),
        (hard.all_equal, 70, 3, 2),
        (hard.overflow, 70, 3, 2),
        (hard.blobs, 1, 3, 2),
    ],
)
def test_the_order_follows_the_definition(backend, kind, n, width, p):
    X = hard.points(kind, n, width, np.float64)
    reduced = oracles.reduced_distances(X, p=p or 2)
    core = np.sort(reduced)[:, min(3, n - 1)].copy()
    for limit in (np.inf, float(np.sort(core)[n // 2])):
        data = backend.asarray(reduced if p is None else X)
        got = backend.density.reachability_order(data, p, backend.asarray(core), limit)
        for ours, want in zip(got, by_definition(reduced, core, limit), strict=True):
            assert_array_equal(backend.to_host(ours), want)


def assert_same_fit(ours, theirs):
    for name in ("ordering_", "predecessor_", "labels_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)
    assert_allclose(ours.reachability_, theirs.reachability_, rtol=1e-9)
    assert_allclose(ours.core_distances_, theirs.core_distances_, rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"max_eps": 1.2, "xi": 0.02, "predecessor_correction": False},
        {"min_samples": 0.05, "min_cluster_size": 0.1, "p": 1},
        {"cluster_method": "dbscan", "eps": 1.0},
    ],
    ids=str,
)
def test_equals_scikit_learn(options):
    D = cdist(X, X, "minkowski", p=options.get("p", 2))
    theirs = cluster.OPTICS(metric="precomputed", **options).fit(D)
    assert_same_fit(OPTICS(device="cpu", **options).fit(X), theirs)


@pytest.mark.parametrize("metric", ["cosine", "precomputed"])
def test_other_metrics_equal_scikit_learn(device, metric):
    D = cdist(X, X, "cosine") * (1 - np.eye(len(X)))
    ours = OPTICS(metric=metric, max_eps=0.05, device=device).fit(X if metric == "cosine" else D)
    theirs = cluster.OPTICS(metric="precomputed", max_eps=0.05).fit(D)
    assert_same_fit(ours, theirs)
    assert_array_equal(ours.cluster_hierarchy_, theirs.cluster_hierarchy_)


def test_a_cut_gives_dbscans_core_points():
    cut = OPTICS(cluster_method="dbscan", eps=0.9, device="cpu").fit(X)
    dbscan = DBSCAN(0.9, device="cpu").fit(X)
    core = dbscan.core_sample_indices_
    assert_array_equal(np.flatnonzero(cut.core_distances_ <= 0.9), core)
    assert (
        len(set(zip(cut.labels_[core], dbscan.labels_[core], strict=True)))
        == dbscan.labels_.max() + 1
    )
    assert not OPTICS(cluster_method="dbscan", device="cpu").fit_predict(X).any()


def test_two_rows_piles_and_a_chain():
    assert OPTICS(min_samples=2, device="cpu").fit_predict(X[:2]).tolist() == [0, 0]
    piles = np.arange(30_000) % 3
    assert_array_equal(OPTICS(device="cpu").fit_predict(piles[:, None] ** 2.0), piles)
    chain = OPTICS(min_samples=2, device="cpu").fit(np.cumsum(np.arange(3000.0))[:, None])
    assert_array_equal(chain.reachability_[1:], np.arange(1, 3000))


def test_the_ordering_can_be_interrupted(device):
    def interrupt(stage, done, total):
        if stage == "ordering":
            raise KeyboardInterrupt

    model = OPTICS(device=device)
    with progress.reporting(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(X[:40])
    assert not hasattr(model, "labels_")


def line(kind, n):
    rng = np.random.default_rng(0)
    return {
        "column": rng.random((n, 1)),
        "diagonal": rng.random((n, 1)) * [1, 2],
        "bursts": rng.integers(n // 20, size=(n, 1)) ** 2 + rng.random((n, 1)) / 9,
        "piles": rng.integers(9, size=(n, 1)) ** 2.0,
        "grid": rng.integers(n // 3, size=(n, 1)) * 1.0,
    }[kind]


LINES = ["column", "diagonal", "bursts", "piles", "grid"]


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("kind", LINES)
def test_deferred_offers_leave_the_order_as_it_is_defined(kind, p):
    points = line(kind, 700)
    reduced = oracles.reduced_distances(points, p=p)
    core = np.sort(reduced)[:, 3].copy()
    for limit in (np.inf, float(np.quantile(reduced, 0.2))):
        found = ordering.reachability_order(points, p, core, limit)
        for got, expected in zip(found, by_definition(reduced, core, limit), strict=True):
            assert_array_equal(got, expected)


@pytest.mark.parametrize("kind", LINES)
def test_the_work_along_a_line_is_far_from_quadratic(monkeypatch, kind):
    monkeypatch.setattr(ordering, "SLICE_TERMS", 1 << 16)

    def slices(n):
        stages = []
        with progress.reporting(lambda stage, *_: stages.append(stage)):
            OPTICS(cluster_method="dbscan", eps=1, device="cpu").fit(line(kind, n))
        return stages.count("ordering")

    assert slices(32_000) < 16 * slices(4000)


@pytest.mark.parametrize(("scale", "message"), [(1e200, "overflow"), (1e-170, "underflows")])
def test_rows_that_float64_cannot_measure_are_refused(scale, message):
    with pytest.raises(ValueError, match=message):
        OPTICS(device="cpu").fit(X * scale)


def test_warns_when_nothing_is_reached():
    with pytest.warns(UserWarning, match="larger max_eps"):
        assert (OPTICS(max_eps=1e-6, device="cpu").fit_predict(X) == -1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_samples": 1}, "min_samples must be an integer of at least 2"),
        ({"min_cluster_size": 151}, "n_samples=150"),
        ({"xi": 1}, "xi must be"),
        ({"cluster_method": "dbscan", "eps": 2, "max_eps": 1}, "at most max_eps"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        OPTICS(device="cpu", **options).fit(X)


def test_scikit_learns_checks():
    check_estimator(OPTICS(device="cpu"), on_skip=None)


def test_agrees_with_r(shared_data):
    points = pd.read_csv(shared_data / "shapes/other_hdbscan.csv").iloc[:, :2].to_numpy()
    (path,) = (shared_data / "expected/r_dbscan").glob("*.csv")
    expected = pd.read_csv(path)
    # R starts at the first row too, but takes the highest row on a tie.
    rows = np.append(0, np.arange(len(points) - 1, 0, -1))
    model = OPTICS(min_samples=10, device="cpu").fit(points[rows])
    assert_array_equal(rows[model.ordering_] + 1, expected["optics_minpts10_order"])
    assert_allclose(model.core_distances_, expected["optics_coredist"][rows])
    assert_allclose(model.reachability_, expected["optics_reachdist"][rows])
