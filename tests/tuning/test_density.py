import json

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets, metrics

from gpuclust import DBSCAN
from gpuclust.algorithms.density.sweep import DensitySweep
from gpuclust.tuning import (
    UnreliableSuggestionWarning,
    dbscan_grid,
    k_distances,
    suggest_eps,
    suggest_min_samples,
)


def lattice(n=150):
    """Duplicates, and many pairs at exactly 1, 2 and 3."""
    return np.random.default_rng(0).integers(0, 14, (n, 2)).astype(float)


def reference(X, eps, min_samples, **options):
    return cluster.DBSCAN(eps, min_samples=min_samples, **options).fit_predict(X)


def test_k_distances_count_the_row_itself(device):
    X = lattice()
    want = np.sort(cdist(X, X), axis=1)[:, 3]
    np.testing.assert_array_equal(k_distances(X, 4, sort=False, device=device), want)
    np.testing.assert_array_equal(k_distances(X, 4, device=device), np.sort(want))


def test_cells_have_the_labels_and_scores_of_scikit_learn(device):
    X = lattice()
    truth = X[:, 0] // 5
    grid = dbscan_grid(X, [2, 0.5, 1, 30], [1, 4, 12], truth=truth, device=device)
    assert grid.table("n_clusters").shape == (3, 4)
    for cell in grid.cells:
        want = reference(X, cell.eps, cell.min_samples, algorithm="kd_tree")
        np.testing.assert_array_equal(cell.labels, want)
        assert (cell.n_clusters, cell.noise_share) == (want.max() + 1, (want < 0).mean())
        score = metrics.silhouette_score(X, want) if len(set(want)) > 1 else np.nan
        assert cell.silhouette == pytest.approx(score, abs=1e-6, nan_ok=True)
        assert cell.adjusted_rand == pytest.approx(metrics.adjusted_rand_score(truth, want))
    assert grid[2, 4] is grid.cells[6]
    assert len(json.loads(json.dumps(grid.to_dict(), allow_nan=False))["cells"]) == 12


def test_lists_beyond_the_budget_are_searched_in_batches(backend, monkeypatch):
    X = lattice()
    points = backend.asarray(X)
    index = backend.search.build_index(points, 2.0)
    monkeypatch.setattr(type(backend), "scratch_bytes", lambda self: 200_000)
    settings = [(3.5, 36), (4.0, 45), (5.0, 70), (1.0, 4)]
    sweep = DensitySweep(backend, index, points, [count for _, count in settings])
    found = sweep.labels([(eps * eps, count) for eps, count in settings])
    for labels, setting in zip(found, settings, strict=True):
        np.testing.assert_array_equal(backend.to_host(labels), reference(X, *setting))


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "haversine", "precomputed"])
def test_other_metrics_give_the_labels_of_the_estimator(metric):
    X = datasets.make_blobs(120, centers=[[1, 0], [0, 1]], cluster_std=0.1, random_state=0)[0]
    X = cdist(X, X) if metric == "precomputed" else X
    grid = dbscan_grid(X, metric=metric, sample_size=60, device="cpu")
    assert grid.reliable and grid.best.n_clusters == 2 and grid.best.silhouette > 0.7
    assert "sample of 60" in repr(grid)
    for cell in grid.cells:
        model = DBSCAN(cell.eps, min_samples=cell.min_samples, metric=metric, device="cpu")
        np.testing.assert_array_equal(cell.labels, model.fit_predict(X))


def test_sparse_rows_with_empty_ones():
    rng = np.random.default_rng(0)
    topics = np.arange(90) % 3
    X = rng.random((90, 30)) * (np.arange(30) // 10 == topics[:, None])
    X[:6], topics[:6] = 0, -1
    found = suggest_eps(sparse.csr_array(X), 4, metric="cosine", device="cpu")
    assert found.reliable
    np.testing.assert_array_equal(found.labels, topics)
    grid = dbscan_grid(sparse.csr_array(X), [0.5, 1], 4, metric="cosine", sample_size=50)
    np.testing.assert_array_equal(grid.best.labels, topics)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["rings", "moons"])
def test_rings_and_moons_are_found(shape, seed):
    if shape == "rings":
        X, y = datasets.make_circles(1000, factor=0.5, noise=0.05, random_state=seed)
    else:
        X, y = datasets.make_moons(1000, noise=0.07, random_state=seed)
    found = suggest_eps(X, device="cpu")
    assert found.reliable and metrics.adjusted_rand_score(y, found.labels) > 0.95
    assert found.candidates[0].low < float(found) < found.candidates[0].high
    assert found.candidates[-1].rule == "knee"
    for candidate in found.candidates:
        want = reference(X, candidate.eps, found.min_samples)
        assert (candidate.n_clusters, candidate.noise_share) == (want.max() + 1, (want < 0).mean())


def test_the_suggestion_is_no_observed_distance(device):
    X = np.concatenate([np.arange(30), 33 + np.arange(30)])[:, None] * [1.0, 0]
    found = suggest_eps(X, 2, device=device)  # the stable range is 1 to 4, with 2 at its middle
    assert 2 <= found.eps < 2.01 and found.candidates[0].n_clusters == 2
    assert not np.isin([c.eps for c in found.candidates], cdist(X, X)).any()


@pytest.mark.parametrize(
    ("X", "words"),
    [
        (np.random.default_rng(0).normal(size=(400, 60)), "Distances are concentrated"),
        (np.random.default_rng(0).normal(size=(1000, 2)), "one cloud"),
        (np.random.default_rng(0).standard_t(1, size=(1000, 2)), "Densities are too different"),
        (np.ones((50, 2)), "duplicates"),
        (np.ones((1, 2)), "too few"),
    ],
)
def test_hopeless_data_gets_a_diagnosis(X, words):
    found = suggest_eps(X, device="cpu")
    assert not found.reliable and words in found.diagnosis
    with pytest.warns(UnreliableSuggestionWarning, match=words):
        assert float(found) > 0
    assert words in dbscan_grid(X, found.eps, found.min_samples, device="cpu").diagnosis


def test_the_grid_does_not_choose_by_silhouette():
    X, _ = datasets.make_circles(600, factor=0.4, noise=0.03, random_state=0)
    X = np.vstack([X, [[30, 30]]])
    grid = dbscan_grid(X, [0.2, 2], 5, device="cpu")
    assert grid[2, 5].silhouette > grid.best.silhouette and grid.best.n_clusters == 2
    assert "Do not choose by it" in grid.notes[0]
    assert "but others do" in dbscan_grid(X, [2], 5, device="cpu").diagnosis


def test_clusters_that_touch_get_a_note():
    centers = [[x + gap, 0] for x in (0, 13.5, 27) for gap in (0, 4, 8)]
    X, _ = datasets.make_blobs(2700, centers=centers, cluster_std=0.8, random_state=0)
    found = suggest_eps(X, device="cpu")
    assert found.reliable and found.candidates[0].n_clusters == 3
    assert "may merge clusters that touch" in found.notes[0]


def test_a_sample_for_the_silhouettes_stays_on_the_chosen_device(monkeypatch):
    monkeypatch.setenv("GPUCLUST_DEVICE", "cuda:99")
    assert dbscan_grid(lattice(), 1.5, 4, sample_size=50, device="cpu").device == "cpu"


def test_rules_of_thumb_are_capped():
    assert suggest_min_samples(10_000, 8) == (9, 15, 15)
    assert suggest_min_samples(10_000, 50_000) == (50, 50, 50)
    assert suggest_min_samples(3, 9) == (3, 3, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"eps": []}, "eps is empty"),
        ({"eps": [1, -1]}, "got -1"),
        ({"min_samples": [5, 999]}, "at most the 150 rows"),
        ({"truth": [1, 2]}, "2 labels"),
        ({"noise": "drop"}, "noise must be"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        dbscan_grid(lattice(), **options)


@pytest.mark.parametrize("min_samples", [None, 5, 10])
@pytest.mark.parametrize(
    ("name", "least"),
    [
        *((f"fcps_{name}", 0.9) for name in ("chainlink", "hepta", "target")),
        ("sipu_unbalance", 0.9),
        ("other_chameleon_t4_8k", 0.8),
        ("other_chameleon_t7_10k", 0.8),
    ],
)
def test_labelled_shapes(shared_data, name, least, min_samples):
    table = np.genfromtxt(shared_data / "shapes" / f"{name}.csv", delimiter=",", names=True)
    X = np.column_stack([table[column] for column in table.dtype.names if column[0] == "x"])
    found = suggest_eps(X, min_samples, device="cpu")
    assert found.reliable and metrics.adjusted_rand_score(table["labels0"], found.labels) >= least
    assert not any("may merge" in note for note in found.notes)


def test_headlines_get_the_diagnosis(shared_data):
    X = np.load(shared_data / "text" / "huffpost_headlines_10k.minilm.f16.npy")
    assert "Distances are concentrated" in suggest_eps(X, 10, device="cpu").diagnosis


@pytest.mark.parametrize("tune", [suggest_eps, dbscan_grid])
def test_overflowing_distances_are_refused(tune):
    with pytest.raises(ValueError, match=r"overflow.*divide X"):
        tune(np.arange(30.0)[:, None] * 1e200)
