"""DBCV against its definition, the book's published values, and the table of all scores."""

import json

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import pairwise_distances

from gpuclust import metrics
from gpuclust.metrics import _evaluate, _sampling


def naive_dbcv(D, labels, dimension):
    core, inner, sparseness = np.zeros(len(D)), {}, {}
    for c in {c for c in labels if c >= 0 and (labels == c).sum() > 1}:
        rows = np.flatnonzero(labels == c)
        for i in rows:
            total = sum(np.longdouble(d) ** -dimension for d in D[i, rows] if d > 0)
            core[i] = (total / (len(rows) - 1)) ** (-1 / dimension)
        sets = DisjointSet(rows)
        edges = [
            (max(core[i], core[j], D[i, j]), D[i, j], i, j) for i in rows for j in rows if i < j
        ]
        tree = [(w, i, j) for w, _, i, j in sorted(edges) if sets.merge(i, j)]
        inner[c] = [r for r in rows if sum(r in edge[1:] for edge in tree) > 1] or list(rows)
        weights = [w for w, i, j in tree if i in inner[c] and j in inner[c]]
        sparseness[c] = max(weights or [w for w, _, _ in tree])
    reach, total = np.maximum(D, np.maximum.outer(core, core)), 0
    for c, rows in inner.items():
        gap = min(reach[np.ix_(rows, others)].min() for k, others in inner.items() if k != c)
        total += (labels == c).sum() * (gap - sparseness[c]) / max(gap, sparseness[c])
    return total / len(D)


def untidy(d):
    """Return blobs with noise, a duplicate, and clusters of one, two and three rows."""
    X, labels = make_blobs(90, d, centers=3, cluster_std=2.0, random_state=0)
    labels[:10] = [-1, -1, -1, -1, 5, 6, 6, 7, 7, 7]
    X[20], labels[20] = X[30], labels[30]
    return X, labels


def test_dbcv_follows_its_definition(device):
    X, labels = untidy(2)
    expected = naive_dbcv(cdist(X, X), labels, 2)
    assert metrics.dbcv_score(X, labels, device=device) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_dbcv_in_high_dimension(metric):
    X, labels = untidy(384)
    D = cdist(X, X, metric).round(13)
    expected = pytest.approx(naive_dbcv(D, labels, 384))
    assert metrics.dbcv_score(X, labels, metric=metric) == expected
    assert metrics.dbcv_score(D, labels, metric="precomputed", n_features=384) == expected


def test_dbcv_prefers_rings_where_the_silhouette_prefers_halves():
    X, rings = make_circles(400, noise=0.02, factor=0.4, random_state=0)
    by_ring, by_half = (metrics.evaluate(X, each, baseline=False) for each in (rings, X[:, 0] > 0))
    assert by_ring["dbcv"] > 0.3 > 0 > by_half["dbcv"]
    assert by_ring["silhouette"] < by_half["silhouette"]


@pytest.mark.parametrize(("case", "column"), [("good", 3), ("bad", 4)])
def test_published_values_of_zaki_and_meira(shared_data, case, column):
    folder = shared_data / "expected" / "zaki_meira"
    table = np.loadtxt(folder / "iris_pc2.csv", delimiter=",", skiprows=1)
    X, truth, labels = table[:, :2], table[:, 2], table[:, column]
    published = json.loads((folder / "expected.json").read_text(), parse_float=str)["published"][
        case
    ]
    assert metrics.contingency_matrix(truth, labels).T.tolist() == published["contingency"]
    assert list(metrics.pair_counts(truth, labels)) == [
        published[k] for k in ("TP", "FP", "FN", "TN")
    ]
    ours = {
        "purity": metrics.purity_score(truth, labels),
        "match": metrics.maximum_matching_score(truth, labels),
        "F": metrics.f_measure_score(truth, labels),
        "cond_entropy": metrics.conditional_entropy(truth, labels, base=2),
        "NMI": metrics.normalized_mutual_info_score(truth, labels, average_method="geometric"),
        "VI": metrics.variation_of_information(truth, labels, base=2),
        "jaccard": metrics.pair_jaccard_score(truth, labels),
        "rand": metrics.rand_score(truth, labels),
        "FM": metrics.fowlkes_mallows_score(truth, labels),
        "betacv": metrics.beta_cv(X, labels),
        "normalized_cut": metrics.normalized_cut(X, labels),
        "dunn": metrics.dunn_index(X, labels),
        "davies_bouldin_rms": metrics.davies_bouldin_score(X, labels, spread="rms"),
        "silhouette": metrics.silhouette_score(X, labels),
    }
    if case == "good":  # the book gives no other
        ours["calinski_harabasz"] = metrics.calinski_harabasz_score(X, labels)
    for name, value in ours.items():
        last_digit = 10.0 ** -len(published[name].partition(".")[2])
        assert value == pytest.approx(float(published[name]), abs=last_digit), name


@pytest.mark.parametrize("noise", ["exclude", "cluster", "singletons"])
def test_each_row_equals_its_function(noise):
    X, labels = untidy(3)
    truth = np.where(X[:, 0] > 0, "east", "west")
    found = metrics.evaluate(X, labels, truth, noise=noise, baseline=False)
    kept = labels >= 0 if noise == "exclude" else slice(None)
    scored = np.where(labels < 0, 100 + np.arange(90), labels) if noise == "singletons" else labels
    assert len(found.scores) == 23
    for name, score in found.scores.items():
        names = (name, f"{name}_score", f"{name}_index")
        (function,) = (getattr(metrics, each) for each in names if hasattr(metrics, each))
        data = X if score.kind == "internal" else truth
        expected = function(X, labels) if name == "dbcv" else function(data[kept], scored[kept])
        assert score.value == pytest.approx(expected), name
    assert (found.n_clusters, found.noise_policy, found.noise_share) == (6, noise, 4 / 90)
    assert found.largest_cluster_share == np.bincount(labels[labels >= 0]).max() / 90


def test_true_classes_beat_chance_in_the_stated_direction():
    X, labels = make_blobs(150, 3, centers=3, cluster_std=0.5, random_state=1)
    for name, score in metrics.evaluate(X, labels, labels).scores.items():
        assert (
            score.value > score.chance if score.better == "higher" else score.value < score.chance
        ), name


def test_device_arrays_score_like_host_arrays(backend, device):
    X, labels = untidy(3)
    wanted = {"scores": ["silhouette", "dunn", "davies_bouldin", "purity"]}
    found = metrics.evaluate(*map(backend.asarray, (X, labels, labels % 2)), **wanted)
    expected = metrics.evaluate(X, labels, labels % 2, device="cpu", **wanted)
    assert found.device.startswith(device)
    for name, score in expected.scores.items():
        assert found.scores[name][:2] == pytest.approx(score[:2]), name


def test_random_clusters_score_as_chance_does():
    rng = np.random.default_rng(5)
    labels, truth = rng.integers(500, size=5000), rng.integers(12, size=5000)
    found = metrics.evaluate(np.zeros((5000, 1)), labels, truth, scores="v_measure")
    assert found["v_measure"] > 0.1
    assert found["v_measure"] == pytest.approx(found.scores["v_measure"].chance, abs=0.01)
    assert "by chance alone" in found.notes[0]


@pytest.mark.parametrize("labels", [[-1] * 6, [0, 0, 0, 0, -1, -1], list(range(6))])
def test_undefined_scores_are_nan_with_reasons(labels):
    found = metrics.evaluate(np.eye(6), labels, [0, 0, 0, 1, 1, 1])
    assert np.isnan(found["silhouette"]) and np.isnan(found["dbcv"])
    assert all(np.isnan(score.value) == bool(score.reason) for score in found.scores.values())
    assert found.scores["silhouette"].reason in str(found)
    assert (
        json.loads(json.dumps(found.to_dict(), allow_nan=False))["scores"]["dunn"]["value"] is None
    )


def test_only_scores_that_apply_are_listed():
    X, labels = untidy(3)
    found = metrics.evaluate(cdist(X, X), labels, metric="precomputed")
    assert list(found.scores) == ["silhouette", "beta_cv", "normalized_cut", "dunn"]
    with pytest.raises(ValueError, match="'purity' needs known classes"):
        metrics.evaluate(X, labels, scores=["purity"])


@pytest.mark.parametrize("noise", ["exclude", "singletons"])
def test_hdbscans_labels_for_unusable_rows_are_noise(noise):
    X, labels = untidy(2)
    marked, truth = labels.copy(), np.arange(90) % 3
    marked[:3] = -2, -3, -3
    expected = metrics.evaluate(X, labels, truth, noise=noise)
    assert metrics.evaluate(X, marked, truth, noise=noise).to_dict() == expected.to_dict()


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_rows_that_hdbscan_could_not_use_may_stay_in_x(convert):
    X, labels = untidy(2)
    expected = metrics.evaluate(X, labels, baseline=False)
    X[0, 0], X[1, 1], labels[:2] = np.nan, np.inf, (-3, -2)
    X = convert(X)
    found = metrics.evaluate(X, labels, baseline=False)
    assert [found[name] for name in found.scores] == pytest.approx(
        [expected[name] for name in found.scores]
    )
    each = metrics.silhouette_samples(X, labels, noise="exclude")
    assert np.isnan(each[:4]).all() and each[4:].mean() == pytest.approx(expected["silhouette"])
    assert metrics.silhouette_scores(X, [labels], noise="exclude") == pytest.approx(each[4:].mean())
    assert metrics.dbcv_score(X, labels) == pytest.approx(expected["dbcv"])


@pytest.mark.parametrize("kind", ["narrow", "wide", "sparse", "precomputed"])
def test_sampled_rows_are_measured_against_all_rows(device, monkeypatch, kind):
    X, labels = untidy(40 if kind == "wide" else 3)
    rows = np.arange(4, 90, 3)
    monkeypatch.setattr(_evaluate, "draw_samples", lambda *_: _sampling.Samples(rows, None, None))
    metric = {"sparse": "cosine", "precomputed": "precomputed"}.get(kind, "euclidean")
    X[rows[5]] = 0
    data = {"sparse": sparse.csr_array(X), "precomputed": cdist(X, X)}.get(kind, X)
    names = ["silhouette", "beta_cv", "dunn"]
    found = metrics.evaluate(data, labels, metric=metric, scores=names, device=device)
    assert found.sampled == dict.fromkeys(names, len(rows))

    each = metrics.silhouette_samples(data, labels, metric=metric, noise="exclude", device="cpu")
    D = pairwise_distances(data, metric=metric)
    np.fill_diagonal(D, 0)
    D, same = D[rows, 4:], labels[rows, None] == labels[4:]
    within, between = D[same].sum() / (same.sum() - len(rows)), D[~same].mean()
    expected = each[rows].mean(), within / between, D[~same].min() / D[same].max()
    assert [found[name] for name in names] == pytest.approx(expected, abs=1e-6)


@pytest.fixture
def small_samples(monkeypatch):
    sizes = {"MOST_UNSAMPLED": 500, "FEWEST_SAMPLED": 300, "FEWEST_FOR_DENSITY": 400}
    for name, size in sizes.items():
        monkeypatch.setattr(_sampling, name, size)


@pytest.mark.usefixtures("small_samples")
def test_many_rows_are_sampled_by_default_and_the_table_says_so():
    X, labels = make_blobs(2000, centers=[[0, 0], [15, 0], [0, 15]], random_state=0)
    labels[:400] = -1
    exact, found = (
        metrics.evaluate(X, labels, baseline=False, **options)
        for options in ({"sample_size": None}, {})
    )
    pairs = ["silhouette", "beta_cv", "normalized_cut", "dunn"]
    assert found.sampled == dict.fromkeys(pairs, 300) | {"dbcv": 400} and not exact.sampled
    assert "(from a sample of 300)" in str(found) and "sample" not in str(exact)
    assert found["dunn"] >= exact["dunn"] and found["sse"] == exact["sse"]
    for name in (*pairs[:3], "dbcv"):
        assert found[name] == pytest.approx(exact[name], abs=0.08 if name == "dbcv" else 0.02)


@pytest.mark.usefixtures("small_samples")
def test_a_sample_does_not_break_small_clusters_up():
    X, labels = make_blobs(2100, centers=700, center_box=(0, 400), random_state=0)
    exact, found = (
        metrics.evaluate(X, labels, baseline=False, sample_size=size) for size in (None, 400)
    )
    for name in ("silhouette", "beta_cv", "normalized_cut", "davies_bouldin"):
        assert found.sampled[name] == 400 and found[name] == pytest.approx(exact[name], rel=0.1)
    assert "too small for a sample" in found.scores["dbcv"].reason


@pytest.mark.parametrize("size", [0, "all", 0.5])
def test_a_bad_sample_size_is_named(size):
    with pytest.raises(ValueError, match="sample_size"):
        metrics.evaluate(*untidy(2), sample_size=size)
