"""The neighbour estimators against the reference and scikit-learn, and the index that they keep."""

import copy
import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import gpuclust
from gpuclust import neighbors
from gpuclust.backend import host_memory
from gpuclust.inputs.metrics import Metric
from gpuclust.neighbors import NearestNeighbors, kneighbors_graph, radius_neighbors_graph
from tests.sparse.data import device_csr, documents
from tests.test_real_data import EMBEDDINGS, PLACES, load

RNG = np.random.default_rng(0)
X, QUERIES = RNG.random((150, 5)).astype(np.float32), RNG.random((20, 5)).astype(np.float32)
CLASSES = [NearestNeighbors, neighbors.KNeighborsTransformer, neighbors.RadiusNeighborsTransformer]


def assert_same_graph(ours, theirs, rtol=1e-12):
    assert ours.shape == theirs.shape
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, rtol=rtol, atol=rtol)


def graphs(model, queries, radius):
    return (
        model.kneighbors_graph(queries, mode="distance"),
        model.radius_neighbors_graph(queries, radius, mode="distance", sort_results=True),
    )


def assert_same_answers(ours, theirs, radius, *queries, rtol=1e-12):
    for asked in queries:
        for pair in zip(graphs(ours, asked, radius), graphs(theirs, asked, radius), strict=True):
            assert_same_graph(*pair, rtol)


@pytest.fixture
def builds(monkeypatch):
    """The dtype of the points of each index that is built over all of `X`."""
    seen, build = [], Metric.index

    def index(self, backend, points):
        seen.extend([points.dtype] * (len(points) == len(X)))
        return build(self, backend, points)

    monkeypatch.setattr(Metric, "index", index)
    return seen


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("metric", ["minkowski", "precomputed"])
def test_scikit_learns_checks(kind, metric):
    narrow = {"check_estimators_nan_inf": "its distances lack columns too, which we name first"}
    expected = narrow if metric == "precomputed" else None
    check_estimator(
        kind(metric=metric, device="cpu"), expected_failed_checks=expected, on_skip=None
    )


@pytest.mark.parametrize("name", neighbors.__all__)
def test_parameters_are_scikit_learns_and_device(name):
    ours, theirs = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(m, name)).parameters.values()
        ]
        for m in (neighbors, sklearn.neighbors)
    )
    assert ours == [*theirs, ("device", inspect.Parameter.KEYWORD_ONLY, "auto")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1},
        {"p": 3},
        {"p": np.inf},
        {"metric_params": {"w": np.arange(5.0)}},
        {"metric": "l2"},
        {"metric": "cosine"},
        {"metric": "canberra"},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 6)}},
    ],
)
def test_answers_and_attributes_are_scikit_learns(options):
    ours = NearestNeighbors(**options).fit(X)
    theirs = sklearn.neighbors.NearestNeighbors(**options).fit(X.astype(np.float64))
    radius = 1.001 * np.median(ours.kneighbors()[0])
    assert_same_answers(ours, theirs, radius, None, QUERIES.astype(np.float64))
    for name in vars(theirs):
        if name.endswith("_"):
            np.testing.assert_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("name", [EMBEDDINGS[0], PLACES, "numeric/room_scan_3d.csv.gz"])
def test_real_graphs_equal_the_references_one_ulp_either_side(shared_data, device, name):
    rows, metric = load(shared_data, name)
    is_wide = name in EMBEDDINGS
    # On the CPU, enough embeddings for the integer products.
    n = (2100 if device == "cpu" else 300) if is_wide else 700
    rows, queries, metric = rows[:n], rows[n : n + 30], "cosine" if is_wide else metric
    ours, theirs = (
        NearestNeighbors(metric=metric, device=d).fit(rows) for d in (device, "reference")
    )
    asked = [queries] if n > 1000 else [queries, None]
    distances, indices = theirs.kneighbors(queries)
    query = distances[:, -1].argsort()[15]
    radius, edge = distances[query, -1], indices[query, -1]

    def is_listed(radius):
        return edge in theirs.radius_neighbors(queries[query : query + 1], radius)[1][0]

    while is_listed(radius):
        radius = np.nextafter(radius, 0)
    while not is_listed(np.nextafter(radius, np.inf)):
        radius = np.nextafter(radius, np.inf)
    for side in (radius, np.nextafter(radius, np.inf)):
        assert_same_answers(ours, theirs, side, *asked)


def test_pairs_one_ulp_either_side_of_the_radius(device):
    rows = np.array([[0.0], [np.nextafter(1.5, 0)], [1.5], [np.nextafter(1.5, 2)]])
    assert radius_neighbors_graph(rows, 1.5, device=device)[[0]].indices.tolist() == [1, 2]
    model = NearestNeighbors(device=device).fit(rows)
    found = model.radius_neighbors(np.zeros((4, 1)), rows[:, 0], return_distance=False)
    assert [each.tolist() for each in found] == [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_and_dense_rows_and_queries_agree(device, metric):
    rows, queries = documents(), documents(seed=1)[10:30]
    theirs = NearestNeighbors(metric=metric, device="reference").fit(rows.toarray())
    for fitted in (rows, rows.toarray()):
        ours = NearestNeighbors(metric=metric, device=device).fit(fitted)
        for asked in (queries, queries.toarray()):
            assert_same_answers(ours, theirs, 0.9, asked)
        assert_same_answers(ours, theirs, 0.9, None)


def test_precomputed_distances_need_no_symmetry_and_may_change_form(device):
    D, asked = RNG.random((30, 30)), RNG.random((7, 30))
    np.fill_diagonal(D, 0)
    theirs = sklearn.neighbors.NearestNeighbors(metric="precomputed").fit(D)
    for fitted in (D, sparse.csr_array(D)):
        ours = NearestNeighbors(metric="precomputed", device=device).fit(fitted)
        assert_same_answers(ours, theirs, 0.3, None, asked)
        for pair in zip(
            graphs(ours, sparse.csr_array(asked), 0.3), graphs(theirs, asked, 0.3), strict=True
        ):
            assert_same_graph(*pair)


def test_a_graph_with_too_few_entries_is_refused():
    model = NearestNeighbors(metric="precomputed").fit(kneighbors_graph(X, 4, mode="distance"))
    assert_array_equal(
        model.kneighbors(None, 4)[1], NearestNeighbors().fit(X).kneighbors(None, 4)[1]
    )
    with pytest.raises(ValueError, match="has 4 neighbours, fewer than n_neighbors=5"):
        model.kneighbors()


def test_among_many_copies_the_lowest_other_rows_win(device):
    found = NearestNeighbors(n_neighbors=2, device=device).fit(np.ones((5, 2))).kneighbors()[1]
    assert found.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize("kind", CLASSES[1:])
@pytest.mark.parametrize(
    ("metric", "rows"),
    [("l2", np.vstack([X] + [X[:1]] * 9)), ("cosine", documents(empty=(3,))), ("canberra", X)],
)
def test_fit_transform_is_fit_and_transform(kind, metric, rows):
    model = kind(metric=metric)
    assert_same_graph(model.fit_transform(rows), model.transform(rows))


def test_missing_values_survive_saving(tmp_path):
    rows = np.array([[0, 0], [0, np.nan], [9, 9], [np.nan, 9]])
    gpuclust.save(NearestNeighbors(metric="nan_euclidean").fit(rows), tmp_path / "model")
    assert gpuclust.load(tmp_path / "model").kneighbors(None, 1)[1].ravel().tolist() == [1, 0, 3, 2]


def test_the_index_is_built_once_and_is_not_pickled(device, builds):
    model = NearestNeighbors(device=device).fit(X)
    assert builds == [np.float32]
    for queries in (QUERIES, None, QUERIES[:1]):
        graphs(model, queries, 0.3)
    kneighbors_graph(model, 3)
    assert builds == [np.float32]
    assert len(pickle.dumps(model)) < X.nbytes + 1000
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_same_answers(other, model, 0.3, QUERIES, None)
    assert builds == [np.float32] * 3


def test_float64_queries_are_not_rounded(device, builds):
    rows = np.arange(len(X), dtype=np.float32)[:, None]
    model = NearestNeighbors(n_neighbors=1, device=device).fit(rows)
    for _ in range(2):
        assert model.kneighbors(np.array([[0.5 + 1e-12]]))[1].item() == 1
    assert builds == [np.float32, np.float64]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_later_changes_to_the_rows_or_parameters_are_not_followed(device, form):
    rows = form(X.astype(np.float64))
    model, theirs = (NearestNeighbors(device=device).fit(r) for r in (rows, rows.copy()))
    (rows.data if sparse.issparse(rows) else rows)[:] = 1
    model.set_params(metric="cosine")
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_same_answers(each, theirs, 0.3, QUERIES)
    assert model.fit(X[:7]).kneighbors(QUERIES)[1].max() == 6


@pytest.mark.parametrize("width", [3, 40, None])
def test_threads_share_a_model(width):
    rows = RNG.random((2100, width)) if width else documents(300)
    model = pickle.loads(pickle.dumps(NearestNeighbors(device="cpu").fit(rows)))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: model.kneighbors(rows[i : i + 5])[1], range(0, 200, 5)))
    assert_array_equal(np.vstack(found), gpuclust.nearest_neighbors(rows, queries=rows[:200])[1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_beyond_the_budget_stream(device, metric, builds):
    rows = RNG.normal(size=(len(X), 300)).astype(np.float32)
    theirs = NearestNeighbors(metric=metric, device="reference").fit(rows)
    radius = np.median(theirs.kneighbors()[0])
    builds.clear()
    with gpuclust.memory_budget("550kB" if metric == "euclidean" else "800kB"):
        ours = NearestNeighbors(metric=metric, device=device).fit(rows)
        found = [graphs(ours, asked, radius) for asked in (None, rows[:3])]
    assert not builds
    for asked, pair in zip((None, rows[:3]), found, strict=True):
        for each, expected in zip(pair, graphs(theirs, asked, radius), strict=True):
            assert_same_graph(each, expected)


def test_a_copy_beyond_the_budget_lies_in_a_file_and_bad_rows_are_named():
    rows = RNG.normal(size=(3000, 40))
    with gpuclust.memory_budget("500kB"):
        model = NearestNeighbors(device="cpu").fit(rows)
        assert not model._fit_X.flags.owndata
        expected, rows[2500] = rows[2500:2501].copy(), np.nan
        assert model.kneighbors(expected, 1)[1].item() == 2500
        with pytest.raises(ValueError, match="row 2500"):
            model.fit(rows)
    with pytest.raises(sklearn.exceptions.NotFittedError):
        model.kneighbors()


def test_too_many_pairs_are_refused_with_their_count(monkeypatch):
    model = NearestNeighbors(device="cpu").fit(X)
    monkeypatch.setattr(host_memory, "free_bytes", lambda: 100_000)
    with pytest.raises(MemoryError, match=r"About [\d,]+ pairs .* smaller radius"):
        model.radius_neighbors(radius=9)


def test_a_graph_on_a_gpu_without_cusparse_names_the_remedy(emulator, monkeypatch):
    rows = emulator().backend.asarray(X)
    monkeypatch.setitem(sys.modules, "cupyx.cusparse", None)
    model = NearestNeighbors().fit(rows)
    with pytest.raises(ImportError, match=r"cuda-toolkit\[cusparse,nvjitlink\]==1[23]"):
        model.kneighbors_graph(rows)
    assert model.kneighbors_graph(X).shape == (len(X), len(X))


def test_device_arrays_give_device_arrays(cuda_backend, monkeypatch, builds):
    xp, theirs = cuda_backend.xp, NearestNeighbors(device="cpu").fit(X)
    if xp is sys.modules.get("cupy"):
        pytest.importorskip("cupyx.cusparse", exc_type=ImportError)
    else:
        for name in ("cupyx.cusparse", "cupyx.scipy.sparse"):
            monkeypatch.setitem(sys.modules, name, SimpleNamespace(csr_matrix=device_csr(xp)))
    rows = xp.asarray(X)
    model = NearestNeighbors().fit(rows)
    rows[...] = 0
    assert model.device_ == "cuda:0"
    for ours, asked in ((None, None), (xp.asarray(QUERIES), QUERIES)):
        assert_array_equal(model.kneighbors(ours)[1].get(), theirs.kneighbors(asked)[1])
        listed = model.radius_neighbors(ours, 0.4)[1][3].get()
        assert_array_equal(listed, theirs.radius_neighbors(asked, 0.4)[1][3])
        for graph, expected in zip(
            graphs(model, ours, 0.3), graphs(theirs, asked, 0.3), strict=True
        ):
            assert_same_graph(graph.get(), expected)
    assert_same_answers(model, theirs, 0.3, QUERIES)
    assert len(builds) == 2, "host queries go to the GPU that holds the index"
    assert type(pickle.loads(pickle.dumps(model))._fit_X) is np.ndarray


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.kneighbors(QUERIES, 151), "n_neighbors <= n_samples_fit"),
        (lambda m: m.kneighbors(None, 150), "n_neighbors < n_samples_fit"),
        (lambda m: m.kneighbors(QUERIES, 1.5), "n_neighbors must be an integer"),
        (lambda m: m.kneighbors(QUERIES[:, :2]), "has 2 features"),
        (lambda m: m.kneighbors(QUERIES * np.nan), "NaN"),
        (lambda m: m.kneighbors_graph(mode="ones"), "mode must be one of"),
        (lambda m: m.radius_neighbors(radius=-1), "radius must be"),
        (lambda m: m.radius_neighbors(QUERIES, [1, 2]), "each of the 20 queries"),
        (lambda m: kneighbors_graph(m, 3, metric="l1"), "while the estimator has minkowski"),
        (lambda m: kneighbors_graph(m, 3, include_self="yes"), "include_self must be"),
        (lambda m: m.set_params(metric="precomputed").fit(X), "must be a square matrix"),
        (lambda m: m.fit([[2**53 + 1], [0]]), "would be rounded"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(NearestNeighbors().fit(X))
