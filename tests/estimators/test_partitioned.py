"""The partitioned search, and the rule by which heuristic methods choose it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from gpuclust import nearest_neighbors, partitioned_neighbors
from gpuclust.algorithms.search import graph
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.inputs.metric_names import read_metric


def recall_of(indices, exact):
    return np.mean([np.isin(b[1:], a).mean() for a, b in zip(indices, exact, strict=True)])


def test_real_embeddings_keep_their_neighbours_and_the_report_is_true(shared_data):
    X = np.load(shared_data / "text/huffpost_headlines_10k.minilm.f16.npy")
    distances, indices, reported = partitioned_neighbors(X, metric="cosine", device="cpu")
    true_distances, exact = nearest_neighbors(X, 15, metric="cosine", device="cpu")
    assert 0.95 <= recall_of(indices, exact) < 1
    assert reported == pytest.approx(recall_of(indices, exact), abs=0.015)
    assert_array_equal(distances[indices == exact], true_distances[indices == exact])


def test_a_low_recall_is_reported(monkeypatch):
    monkeypatch.setattr("gpuclust.algorithms.search.partitioned.MOST_PROBES", 3)
    X = np.random.default_rng(0).normal(size=(2000, 64))
    _, indices, reported = partitioned_neighbors(X, device="cpu")
    true = recall_of(indices, nearest_neighbors(X, 15, device="cpu")[1])
    assert true < 0.9
    assert reported == pytest.approx(true, abs=0.03)


def test_every_device_and_number_of_threads_gives_the_same_lists(device):
    X = np.random.default_rng(0).normal(size=(200, 33)).astype(np.float32)
    with threadpool_limits(1):
        alone = partitioned_neighbors(X, 6, device="cpu")
    for found, expected in zip(partitioned_neighbors(X, 6, device=device), alone, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 2), (40, 40), (900, 1), (900, 70)])
def test_lists_are_full_among_few_rows_and_piles_of_copies(n, k):
    X = np.random.default_rng(0).normal(size=(n, 40))
    X[n // 2 :], X[0] = X[-1], 1e6
    distances, indices, _ = partitioned_neighbors(X, k, device="cpu")
    assert all(len(set(row)) == k for row in indices.tolist())
    assert_allclose(distances, np.linalg.norm(X[:, None] - X[indices], axis=2))


@pytest.mark.parametrize(("X", "metric"), [(np.eye(9), "manhattan"), (csr_array(np.eye(9)), "l2")])
def test_rows_without_cells_are_refused(X, metric):
    with pytest.raises(ValueError, match="nearest_neighbors takes every input"):
        partitioned_neighbors(X, 3, metric=metric)


@pytest.mark.parametrize(
    ("n", "width", "metric", "exact"),
    [
        (2000, 64, "l2", False),
        (1999, 64, "l2", True),
        (2000, 31, "l2", True),
        (2000, 64, "l1", True),
    ],
)
def test_the_choice_follows_the_shape(monkeypatch, n, width, metric, exact):
    monkeypatch.setattr(graph, "PARTITIONED_FROM_ROWS", 2000)
    X = np.random.default_rng(0).normal(size=(n, width))
    assert (graph.neighbor_graph(CpuBackend(), read_metric(metric), X, 15).recall == 1) == exact
