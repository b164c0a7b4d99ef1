"""Loops that are replayed from a graph, against the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from gpuclust import OPTICS, nearest_neighbors
from gpuclust.backend.cuda.kmeans import seeding
from gpuclust.execution.selection import select_backend
from tests.counts.fits import groups, sparse
from tests.emulator.cuda_api import Stream
from tests.emulator.kernels import Function


def assert_same_order(X, **settings):
    ours, theirs = (OPTICS(**settings, device=device).fit(X) for device in ("cuda", "cpu"))
    for name in ("ordering_", "reachability_", "predecessor_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize(
    ("metric", "max_eps"), [("euclidean", 4.0), ("cosine", np.inf), ("chebyshev", np.inf)]
)
def test_sparse_rows_in_several_blocks(cuda_backend, metric, max_eps):
    X = sparse(291, 40).toarray()
    X[[5, 200]], X[280:] = 0, X[7]
    assert_same_order(csr_array(X), metric=metric, max_eps=max_eps)


def test_a_graph_in_several_blocks(cuda_backend):
    distances, rows = nearest_neighbors(groups(291, 3), 9, device="cpu")
    graph = csr_array((distances.ravel(), rows.ravel(), 9 * np.arange(292)))
    assert_same_order(graph, metric="precomputed")


def test_seeds_are_replayed_across_slices(cuda_backend, monkeypatch):
    X, uniforms = groups(300, 5), np.random.default_rng(0).random((140, 3))
    monkeypatch.setattr(seeding, "_COORDINATES_PER_SLICE", 37 * X.size)
    got = cuda_backend.kmeans.greedy_seeds(cuda_backend.asarray(X), None, 4, uniforms)
    assert_array_equal(
        got.get(), select_backend("cpu", 0).kmeans.greedy_seeds(X, None, 4, uniforms)
    )


def test_replays_stay_on_a_stream_that_was_set_by_use(emulator):
    card = emulator(fresh=True)
    stream = card.cupy.cuda.Stream(non_blocking=True).use()
    assert_same_order(groups(291, 3))
    assert card.counters.host_launches < card.counters.launches.total()
    assert set(card.counters.streams) == {stream.ptr}
    assert card.cupy.cuda.get_current_stream().ptr == stream.ptr


@pytest.mark.parametrize(("owner", "step"), [(Function, "__call__"), (Stream, "end_capture")])
def test_a_capture_that_another_thread_breaks_gives_way_to_launches(
    emulator, monkeypatch, owner, step
):
    card, original, errors = emulator(fresh=True), getattr(owner, step), []

    def after_a_wait_for_the_device(*arguments, **keywords):
        if card.card.capturing:
            with ThreadPoolExecutor() as other:
                errors.append(other.submit(card.cupy.cuda.runtime.deviceSynchronize).exception())
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, step, after_a_wait_for_the_device)
    assert_same_order(groups(291, 3))
    assert [error.status for error in errors] == [900]
    assert not card.card.capturing
