"""`Leiden` against planted clusters, the definition of modularity, and the reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, triu
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from gpuclust import Leiden
from gpuclust.backend.cpu import community as cpu_community
from gpuclust.inputs.arrays import to_host

X, CLASSES = make_blobs(120, 8, centers=5, random_state=0)
NOISE = np.random.default_rng(0).random((131, 3)).round(1)
# Two triangles that one light edge joins, and an isolated vertex.
TRIANGLES = np.zeros((7, 7))
TRIANGLES[:3, :3] = TRIANGLES[3:6, 3:6] = 1 - np.eye(3)
TRIANGLES[2, 3] = TRIANGLES[3, 2] = 0.5


def test_finds_blobs_and_labels_new_rows(device, backend):
    model = Leiden(n_neighbors=12, device=device).fit(backend.asarray(X[:100]))
    labels = to_host(model.labels_)
    assert (model.n_clusters_, model.recall_, labels.dtype) == (5, 1.0, np.int64)
    assert (np.diff(np.unique(labels, return_index=True)[1]) > 0).all()
    predicted = to_host(model.predict(backend.asarray(X)))
    assert_array_equal(predicted[:100], labels)
    assert adjusted_rand_score(CLASSES, predicted) == 1


def test_every_schedule_gives_the_labels_of_the_reference(cuda_backend):
    graph, options = cdist(NOISE, NOISE) < 0.5, {"affinity": "precomputed", "n_iterations": 1}
    fits = [Leiden([1, 3], **options, device=d).fit(graph) for d in ("cuda", "reference")]
    assert_array_equal(fits[0].levels_, fits[1].levels_)
    assert_array_equal(fits[0].level_modularities_, fits[1].level_modularities_)


@pytest.mark.parametrize("threads", [1, 2])
def test_any_number_of_threads_gives_the_labels_of_the_reference(threads, monkeypatch):
    monkeypatch.setattr(cpu_community, "_FEWEST_ENTRIES", 16)
    with threadpool_limits(threads):
        found = Leiden([1, 3], device="cpu").fit(NOISE)
    assert_array_equal(found.levels_, Leiden([1, 3], device="reference").fit(NOISE).levels_)
    assert (found.labels_ != Leiden([1, 3], random_state=1).fit_predict(NOISE)).any()


def test_only_nested_levels_form_a_tree_and_the_others_score_higher():
    rows = np.random.default_rng(0).random((1000, 6))
    tree, free = (Leiden([0.7, 5], nested=nested).fit(rows) for nested in (True, False))
    assert len(set(zip(*tree.levels_, strict=True))) == tree.levels_[1].max() + 1
    assert free.modularity_ > tree.modularity_
    assert free.n_clusters_ < free.levels_[1].max() / 2
    assert_array_equal(free.predict(rows, level=1), free.levels_[1])


def test_copies_of_a_row_stay_together():
    rows = np.repeat(NOISE[:8], 20, axis=0)
    labels = Leiden(50.0, n_neighbors=5).fit_predict(rows)
    assert (labels.reshape(8, 20) == labels[::20, None]).all()


@pytest.mark.parametrize(
    "graph",
    [TRIANGLES, csr_array(TRIANGLES * 1e308), triu(TRIANGLES), (2 * TRIANGLES).astype(np.int8)],
)
def test_a_given_graph(graph, device):
    model = Leiden(affinity="precomputed", device=device).fit(graph)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1, 2]
    assert model.modularity_ == pytest.approx(12 / 13 - 0.5)
    queries = csr_array(([3.0, 2, 2, 0], [0, 3, 4, 1], [0, 3, 4]), (2, 7))
    assert model.predict(queries).tolist() == [1, -1]


def test_a_stored_zero_is_no_edge():
    graph = csr_array((np.zeros(2), [1, 0], [0, 1, 2]))
    assert Leiden(0.0, affinity="precomputed").fit_predict(graph).tolist() == [0, 1]
    assert graph.nnz == 2


def test_sparse_rows_and_distances_give_the_labels_of_the_points():
    wanted = Leiden(2.0).fit_predict(X)
    assert_array_equal(Leiden(2.0).fit_predict(csr_array(X)), wanted)
    for distances in (cdist(X, X), kneighbors_graph(X, 14, mode="distance")):
        assert_array_equal(Leiden(2.0, metric="precomputed").fit_predict(distances), wanted)


def test_documents_without_a_shared_word_are_not_linked():
    counts = csr_array([[1.0, 1, 0, 0], [0, 0, 1, 0], [2, 1, 0, 0], [0, 0, 0, 0], [0, 0, 3, 0]])
    model = Leiden(0.0, metric="cosine", device="reference").fit(counts)
    assert model.labels_.tolist() == [0, 1, 0, 2, 1]
    assert model.predict([[0, 1, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]]).tolist() == [0, -1, -1]


def test_the_model_does_not_follow_the_callers_rows():
    model = Leiden().fit(rows := X.copy())
    rows[:] = 0
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"resolution": [1, -1]}, X, "resolution must be"),
        ({"resolution": []}, X, "resolution must be"),
        ({"n_neighbors": 1}, X, "n_neighbors must be"),
        ({"affinity": "precomputed", "metric": "precomputed"}, TRIANGLES, "only one"),
        ({"affinity": "precomputed"}, abs(X), "square"),
        ({"affinity": "precomputed"}, csr_array([[0, 1], [-2, 0]]), "has -2 in row 1"),
        ({"affinity": "precomputed"}, [[0, 1], [np.nan, 0]], "has nan in row 1"),
    ],
)
def test_bad_input_is_refused(options, rows, message):
    with pytest.raises(ValueError, match=message):
        Leiden(**options).fit(rows)


def test_scikit_learns_checks():
    check_estimator(Leiden(0.5, device="cpu"), on_skip=None)
