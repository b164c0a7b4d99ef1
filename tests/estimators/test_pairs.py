"""`pairs_within`, its batches and `deduplicate`, against their definitions."""

import re
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from gpuclust import deduplicate, memory_budget, pairs_within, pairs_within_batches
from gpuclust.algorithms.search import pairs
from gpuclust.backend import host_memory
from gpuclust.backend.cpu import density, search
from gpuclust.estimators._pairs import deduplicate_at
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.metrics import Metric
from tests.peak_memory import traced
from tests.sparse.data import documents
from tests.test_real_data import EMBEDDINGS, NUMERIC, PLACES, load


def groups(n, width=3, seed=0):
    rng = np.random.default_rng(seed)
    X = np.random.default_rng(0).normal(size=(6, width))[rng.integers(6, size=n)]
    X += 0.2 * rng.normal(size=X.shape)
    X[-5:] = X[1]
    return X.astype(np.float32)


def assert_pairs(found, D, radius, own):
    i, j = np.nonzero(np.triu(radius >= D, 1) if own else radius >= D)
    assert len(i)
    assert_array_equal(found.i, i, strict=True)
    assert_array_equal(found.j, j, strict=True)
    assert_allclose(found.distance, D[i, j], rtol=1e-9, atol=1e-12, strict=True)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(to_host(ours), theirs, strict=True)


def greedy(near, order=None, banned=None):
    """Return each row's representative, by the rule as it is documented."""
    representative, kept = np.full(len(near), -1), []
    for row in range(len(near)) if order is None else order:
        if banned is None or not banned[row]:
            representative[row] = next((other for other in kept if near[row, other]), row)
            kept += [row] * int(representative[row] == row)
    return representative == np.arange(len(near)), representative


def joined(batches):
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def between(D, share):
    """Return a radius that takes this share of the distances, and that none is close to."""
    distinct = np.unique(D.round(9))
    place = int(share * len(distinct))
    return distinct[place : place + 2].mean()


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *((name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")),
        ("minkowski", {"p": 3, "w": [1.0, 0.5, 2.0]}),
        ("canberra", {}),
        (lambda u, v: float(abs(u[0] - v[0])), {}),
    ],
)
def test_metrics(metric, options):
    X, Y = groups(110).astype(np.float64), groups(40, seed=1).astype(np.float64)
    own, across = cdist(X, X, metric, **options), cdist(X, Y, metric, **options)
    radius, settings = between(own, 0.1), {"metric": metric, "metric_params": options or None}
    assert_pairs(pairs_within(X, radius, **settings), own, radius, True)
    assert_pairs(pairs_within(X, radius, Y, **settings), across, radius, False)
    expected = greedy(own <= radius, banned=(across[:, :2] <= radius).any(axis=1))
    assert_same(deduplicate(X, radius, against=Y[:2], **settings), expected)


def test_sparse_rows(device):
    X = documents(150)
    D = cdist(X.toarray(), X.toarray(), "cosine").clip(0)
    assert_pairs(pairs_within(X, 0.4, metric="cosine", device=device), D, 0.4, True)
    assert_pairs(
        pairs_within(X[:20].toarray(), 0.4, X, "cosine", device=device), D[:20], 0.4, False
    )
    assert_same(deduplicate(X, 0.9, "cosine", device=device), greedy(D <= 0.9))


def test_sparse_rows_without_a_direction_are_kept():
    assert deduplicate(documents(empty=(3, 40)), 1.5, "cosine").keep[[3, 40]].all()


@pytest.mark.parametrize("radius", [2, 60])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_precomputed_pairs_take_the_lesser_entry(device, form, radius):
    rng = np.random.default_rng(0)
    D, priority = rng.integers(1, 200, (150, 150)).astype(np.float64), rng.permutation(150)
    given = form(D if form is np.asarray else D * (D <= 70))
    lesser, settings = np.minimum(D, D.T), {"metric": "precomputed", "device": device}
    assert_pairs(pairs_within(given, radius, **settings), lesser, radius, True)
    assert_pairs(pairs_within(given[:9], radius, given, **settings), D[:9], radius, False)
    expected = greedy(lesser <= radius, np.argsort(-priority))
    assert_same(deduplicate(given, radius, priority=priority, **settings), expected)


def test_radius_is_inclusive_and_may_be_zero():
    X = [[0.0], [3.0], [0.0], [np.nextafter(3, 4)]]
    assert_same(pairs_within(X, 3)[:2], np.array([[0, 0, 1, 1], [1, 2, 2, 3]]))
    assert_same(pairs_within(X, 0)[:2], np.array([[0], [2]]))
    assert deduplicate(X, 0).representative.tolist() == [0, 1, 0, 3]


def test_one_row():
    assert [len(each) for each in pairs_within([[1.0]], 1)] == [0, 0, 0]
    assert list(pairs_within_batches([[1.0]], 1)) == []
    assert deduplicate([[1.0]], 1).keep.tolist() == [True]
    assert deduplicate([[1.0]], 1, against=[[2.0]]).representative.tolist() == [-1]


@pytest.mark.parametrize("radius", [0.03, 0.6])
def test_streamed_rows_give_the_same(device, radius):
    X, Y, priority = groups(700), groups(300, seed=1), np.arange(700) % 7
    own, across = cdist(X, X), cdist(X, Y)
    banned = (across[:, :3] <= radius).any(axis=1)
    with memory_budget("150kB"):
        assert_pairs(pairs_within(X, radius, device=device), own, radius, True)
        assert_pairs(pairs_within(X, radius, Y, device=device), across, radius, False)
        found = deduplicate(X, radius, priority=priority, against=Y[:3], device=device)
    assert_same(found, greedy(own <= radius, np.argsort(-priority, kind="stable"), banned))


def test_pairs_that_the_sample_missed(monkeypatch):
    monkeypatch.setattr(pairs.PairSearch, "estimate", lambda *_: 0.0)
    X = groups(600)
    assert_pairs(pairs_within(X, 1.0), cdist(X, X), 1.0, True)
    assert_same(deduplicate(X, 1.0), greedy(cdist(X, X) <= 1.0))


@pytest.mark.parametrize("radius", [0.05, 1.0])
@pytest.mark.parametrize("others", [None, groups(300, seed=1)])
def test_batches_make_up_the_whole(radius, others):
    X = groups(600)
    batches = list(pairs_within_batches(X, radius, others, batch_size=50))
    assert all(0 < len(batch.i) <= 50 for batch in batches)
    assert_same(joined(batches), pairs_within(X, radius, others))


def test_batches_take_memory_for_rows_and_not_for_pairs():
    def count():
        return sum(len(b.i) for b in pairs_within_batches(groups(2000), np.inf, batch_size=20_000))

    pairs_within(groups(2000), 0.01)  # compiles
    total, peak = traced(count)
    assert total == 2000 * 1999 // 2
    assert peak < 3 * total


def test_device_input_gives_device_output(emulator):
    cupy, X = emulator().cupy, groups(200)
    for call in (pairs_within, deduplicate, lambda *given: next(pairs_within_batches(*given))):
        found = call(cupy.asarray(X), 0.1)
        assert all(isinstance(each, cupy.ndarray) for each in found)
        assert_same(found, call(X, 0.1))


def test_too_many_pairs_are_refused_after_counting_a_few():
    with pytest.raises(MemoryError, match=r"About 500,000,000,000 pairs.*pairs_within_batches"):
        pairs_within(np.zeros((1_000_000, 2), np.float32), 1, device="cpu")


def test_refusal_has_the_exact_count_if_the_pairs_nearly_fit(monkeypatch):
    X = groups(600)
    count = len(pairs_within(X, 0.5).i)
    monkeypatch.setattr(host_memory, "free_bytes", lambda: pairs.RESULT_BYTES * count)
    assert len(pairs_within(X, 0.5, device="cpu").i) == count
    monkeypatch.setattr(host_memory, "free_bytes", lambda: pairs.RESULT_BYTES * count - 1)
    with pytest.raises(MemoryError, match=f"About {count:,} pairs"):
        pairs_within(X, 0.5, device="cpu")


@pytest.mark.parametrize("radius", [0.05, 0.4, 9.0])
def test_deduplication_follows_the_rule(device, radius):
    X, priority = groups(900), np.random.default_rng(0).integers(0, 5, 900, np.uint8)
    near = cdist(X, X) <= radius
    assert_same(deduplicate(X, radius, device=device), greedy(near))
    order = np.argsort(-priority.astype(int), kind="stable")
    assert_same(deduplicate(X, radius, priority=priority, device=device), greedy(near, order))


def test_several_radii_give_what_each_gives_alone():
    X, Y, priority = groups(500), groups(9, seed=1), np.arange(500) % 7
    radii, order = [0.05, 0.2, 0, 0.1], np.argsort(-priority, kind="stable")
    found, _ = deduplicate_at(X, radii, Metric(), priority, Y, "cpu")
    for radius in radii:
        banned = (cdist(X, Y) <= radius).any(axis=1)
        assert_same(found[radius], greedy(cdist(X, X) <= radius, order, banned))


def test_rows_do_not_chain():
    keep, representative = deduplicate(np.arange(7.0)[:, None], 1)
    assert keep.tolist() == [True, False, True, False, True, False, True]
    assert representative.tolist() == [0, 0, 2, 2, 4, 4, 6]


def test_a_row_that_is_near_the_second_set_drops_no_other():
    assert deduplicate([[0], [1], [2]], 1, against=[[-1]]).representative.tolist() == [-1, 1, 1]


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_crowd_of_copies_is_searched_in_linear_work(monkeypatch, noise):
    n, searched = 200_000, []
    X = 1 + noise * np.random.default_rng(0).random((n, 8), np.float32)
    X[::50_000] += 5 * np.arange(4)[:, None]

    def recording(primitive):
        def call(index, queries, *arguments):
            searched.append(len(index.order) * len(index.order if queries is None else queries))
            return primitive(index, queries, *arguments)

        return call

    monkeypatch.setattr(search, "pairs_within", recording(search.pairs_within))
    for name in ("weigh_within", "lowest_within"):
        monkeypatch.setattr(density, name, recording(getattr(density, name)))
    keep, _ = deduplicate(X, 0.1, device="cpu")
    assert np.flatnonzero(keep).tolist() == [0, 50_000, 100_000, 150_000]
    assert n < sum(searched) < 50 * n


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pairs_within([[0.0]], -1), "radius"),
        (lambda: pairs_within([[0.0]], 1, [[0.0, 1.0]]), "Y has 2 columns, but needs 1"),
        (lambda: pairs_within([[0.0]], 1, [[np.nan]]), "Y contains NaN"),
        (lambda: pairs_within([[0.0, 1.0]], 1, metric="precomputed"), "square"),
        (lambda: pairs_within_batches([[0.0]], 1, batch_size=0), "batch_size"),
        (lambda: deduplicate([[1.0], [0.0]], 0.1, "cosine"), "all zeros in row 1"),
        (lambda: deduplicate([[0.0]], 1, priority=[1, 2]), "priority must have the shape (1,)"),
        (lambda: deduplicate([[0.0], [1.0]], 1, priority=[1, np.nan]), "no value in row 1"),
        (lambda: deduplicate([[0.0]], 1, "precomputed", against=[[0.0]]), "against needs rows"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


@cache
def real_case(folder, name, n):
    """Return rows, their metric, and the reference's pairs at radii around one pair's distance."""
    X, metric = load(folder, name)
    X, metric = X[:n], "cosine" if name in EMBEDDINGS else metric
    at = np.sort(pairs_within(X[:60], np.inf, X, metric, device="reference").distance)[60 * 4]
    # Only under cosine does a radius become a limit without rounding.
    radii = at + np.spacing(at) * np.array([-1, 0] if metric == "cosine" else [-2, 2])
    return X, metric, {r: pairs_within(X, r, metric=metric, device="reference") for r in radii}


@pytest.mark.parametrize(("name", "n"), [(EMBEDDINGS[0], 600), (PLACES, 4200), (NUMERIC[1], 4200)])
def test_real_data_one_ulp_either_side_of_a_pair(shared_data, device, name, n):
    X, metric, expected = real_case(shared_data, name, n)
    assert len({len(each.i) for each in expected.values()}) == 2
    for radius, listed in expected.items():
        assert_same(pairs_within(X, radius, metric=metric, device=device), listed)
        representative = np.arange(n)
        for i, j in zip(listed.i, listed.j, strict=True):
            if representative[i] == i and representative[j] == j:
                representative[j] = i
        found = deduplicate(X, radius, metric, device=device)
        assert_array_equal(found.representative, representative)
