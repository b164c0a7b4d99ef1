"""What only the CPU's traversals have: their choice, their shortcuts, and many tiles on threads."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import progress
from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.cpu.density import within
from gpuclust.backend.cpu.distances.frames import fit_frame
from gpuclust.backend.cpu.search import product, tiles, tree
from gpuclust.backend.cpu.search.rounding import round_points
from gpuclust.jit import byte_products
from tests import oracles
from tests.backend import hard_points
from tests.backend.hard_points import KINDS, blobs, points
from tests.backend.index_checks import (
    check_clusters,
    check_every_search,
    check_link,
    check_nearest,
    check_weights,
    tight_limits,
)
from tests.peak_memory import traced

cpu = CpuBackend()


def uniform(rng, shape, dtype):
    return rng.random(shape)


def on_a_plane(rng, shape, dtype):
    return rng.random((shape[0], 2)) @ rng.random((2, shape[1]))


def spy(monkeypatch, module, name):
    """Return a list that grows with every call of a function."""
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(None) or function(*args))
    return calls


@pytest.mark.parametrize("traversal", ["tree", "difference"])
@pytest.mark.parametrize("p", [1, 2, math.inf, 5, 0.5, 2.5, 70])
@pytest.mark.parametrize("kind", KINDS)
def test_every_norm(traversal, p, kind):
    X = points(kind, 220, 3, "float64", seed=1)
    check_every_search(cpu, X[:200], X[190:], p, traversal)


@pytest.mark.parametrize(
    ("traversal", "columns"), [("tree", 2), ("product", 4), ("product", 96), ("difference", 4)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_many_small_slices_on_threads(monkeypatch, traversal, columns, kind):
    monkeypatch.setattr(tiles, "MAX_SIDE", 64)
    monkeypatch.setattr(tree, "SLICE_TERMS", 10_000)
    n = 1100 if traversal == "tree" else 330
    X = points(kind, n + 70, columns, "float64", seed=2)
    check_every_search(cpu, X[:n], X[n:], 2, traversal)


@pytest.mark.parametrize("n_queries", [1, 5])
@pytest.mark.parametrize("kind", KINDS)
def test_few_queries_take_wide_tiles(monkeypatch, n_queries, kind):
    monkeypatch.setattr(tiles, "MAX_SIDE", 64)
    monkeypatch.setattr(product, "slice_size", lambda total, cost: 100)
    X = points(kind, 1000 + n_queries, 20, "float64", seed=2)
    X, queries = X[:1000], X[1000:]
    index, products = (
        cpu.search.build_index(X, 2, "product"),
        spy(monkeypatch, product, "_multiply"),
    )
    reduced = oracles.reduced_distances(queries, X, 2)
    check_nearest(cpu, index, queries, reduced, 7)
    assert len(products) <= 2
    for limit in tight_limits(reduced):
        check_weights(cpu, index, queries, reduced, limit)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("columns", [1, 3, 700])
@pytest.mark.parametrize("kind", [*KINDS, uniform])
def test_product_bound_holds_for_every_pair(dtype, columns, kind):
    X = points(kind, 80, columns, dtype)
    frame = fit_frame(X)
    rounded, lower, upper = round_points(X, frame)
    with np.errstate(over="ignore"):
        truth = oracles.reduced_distances(X) * frame.scale**2
    twice = 2 * (rounded @ rounded.T).astype(np.float64)
    assert (lower[:, None] + lower - twice <= truth).all()
    assert (upper[:, None] + upper - twice >= truth).all()


@pytest.mark.parametrize(
    ("kind", "n", "columns", "p", "want"),
    [
        (uniform, 3000, 3, 2, "tree"),
        (uniform, 3000, 3, 1, "tree"),
        (uniform, 3000, 30, 2, "int8" if byte_products.IS_FAST else "product"),
        (uniform, 200, 30, 2, "product"),
        (uniform, 3000, 30, 1, "difference"),
        (on_a_plane, 30_000, 30, 2, "tree"),
        (hard_points.large_offset, 250, 100, 2, "product"),
        (hard_points.huge_outlier, 200, 100, 2, "product"),
        (hard_points.far_apart_groups, 500, 100, 2, "difference"),
        (hard_points.duplicates, 3000, 100, 2, "tree"),
    ],
)
def test_choice_follows_the_data(kind, n, columns, p, want):
    assert cpu.search.build_index(points(kind, n, columns, "float64"), p).name == want


@pytest.mark.parametrize(("traversal", "p"), [("product", 1), ("grid", 2)])
def test_impossible_traversal_is_refused(traversal, p):
    with pytest.raises(ValueError, match=f"traversal='{traversal}'"):
        cpu.search.build_index(np.zeros((3, 2)), p, traversal)


@pytest.mark.parametrize(
    ("kind", "defeated"), [(hard_points.huge_outlier, False), (hard_points.overflow, True)]
)
def test_product_falls_back_on_tiles_of_differences_only_when_defeated(monkeypatch, kind, defeated):
    fallbacks = spy(monkeypatch, tiles, "distance_tile")
    cpu.density.neighborhoods(
        cpu.search.build_index(points(kind, 600, 20, "float64"), 2, "product"), 20
    ).core_points(None, 5)
    assert bool(fallbacks) == defeated


def test_core_points_and_components_share_one_pass_over_half_of_the_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "MAX_SIDE", 64)
    scans = spy(monkeypatch, product, "_scan")
    X = points(blobs, 640, 20, "float32")
    reduced = oracles.reduced_distances(X)
    check_clusters(
        cpu, cpu.search.build_index(X, 2, "product"), reduced, tight_limits(reduced)[0], 5
    )
    assert len(scans) == 55


def test_tiles_of_one_component_are_skipped(monkeypatch):
    monkeypatch.setattr(tiles, "MAX_SIDE", 32)
    scans = spy(monkeypatch, product, "_scan")
    X = points(blobs, 32 * 40, 20, "float32")
    assert (
        cpu.density.neighborhoods(cpu.search.build_index(X, 2, "product"), math.inf)
        .core_points(None, 5)
        .all()
    )
    assert len(scans) < 40 * 5


def test_lists_beyond_the_budget_give_way_to_a_second_pass(monkeypatch):
    monkeypatch.setattr(within, "scratch_bytes", lambda: 0)
    replays = spy(monkeypatch, within, "replay_listed")
    X = points(blobs, 300, 20, "float32")
    reduced = oracles.reduced_distances(X)
    check_clusters(
        cpu, cpu.search.build_index(X, 2, "product"), reduced, tight_limits(reduced)[0], 5
    )
    assert not replays


def test_components_notice_that_the_core_mask_was_edited():
    X = points(blobs, 300, 20, "float32")
    reduced = oracles.reduced_distances(X)
    limit, _ = tight_limits(reduced)
    neighborhoods = cpu.density.neighborhoods(cpu.search.build_index(X, 2, "product"), limit)
    core = neighborhoods.core_points(None, 5)
    core[::2] = False
    check_link(cpu, neighborhoods, reduced, limit, core)


@pytest.mark.parametrize(
    ("kind", "limit"),
    [
        (hard_points.all_equal, 0),
        (hard_points.duplicates, 1),
        (uniform, math.inf),
        (uniform, 0.01),
        (hard_points.huge_outlier, 0.01),
        (hard_points.far_apart_groups, 0.01),
    ],
)
def test_tree_work_is_far_from_quadratic(monkeypatch, kind, limit):
    """A walk returns after a fixed number of nodes, so its calls count the nodes met."""
    n, nodes_per_call = 40_000, 10_000
    monkeypatch.setattr(tree, "SLICE_TERMS", nodes_per_call * tree.LANES * tree.pair_cost(2, 2))
    walks = spy(monkeypatch, tree, "_walk")
    X = points(kind, n, 2, "float64")
    index = cpu.search.build_index(X, 2)
    neighborhoods, queries = cpu.density.neighborhoods(index, limit), X + 0.001
    for search in (
        lambda: neighborhoods.core_points(None, n),
        lambda: neighborhoods.components(np.arange(n) % 3 > 0),
        lambda: cpu.density.lowest_within(index, queries, limit, np.arange(n, dtype=np.int32)),
        lambda: cpu.search.nearest(index, None, 5),
        lambda: cpu.search.nearest(index, queries, 5),
    ):
        walks.clear()
        search()
        assert len(walks) * nodes_per_call < 150 * n


@pytest.mark.parametrize("traversal", ["tree", "product", "int8", "difference"])
def test_memory_does_not_grow_with_pairs(monkeypatch, traversal):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")

    def cluster(n):
        index = cpu.search.build_index(points(uniform, n, 3, "float32"), 2, traversal)
        neighborhoods = cpu.density.neighborhoods(index, math.inf)
        return neighborhoods.components(neighborhoods.core_points(None, 5))

    cluster(50)  # compilation has memory of its own
    labels, peak = traced(cluster, 10_000)
    assert_array_equal(labels, 0)
    assert peak < 12e6


@pytest.mark.parametrize("traversal", ["tree", "product", "int8", "difference"])
def test_searches_report_progress(traversal):
    index = cpu.search.build_index(points(uniform, 2000, 3, "float32"), 2, traversal)
    shares = []
    with progress.reporting(lambda stage, done, total: shares.append(done / total)):
        cpu.search.nearest(index, None, 2)
    assert shares == sorted(shares) and shares[-1] == 1


def test_row_primitives_across_slices():
    X = np.ones((300_000, 4))
    assert_array_equal(cpu.arrays.unit_rows(X), 0.5)
    X[[200_000, 290_000], 2] = np.nan
    assert cpu.arrays.first_row_outside(X) == 200_000


def test_distances_across_tiles():
    X = points(blobs, 600, 70, "float32")
    assert_array_equal(cpu.distances.reduced(X, X, 2), oracles.reduced_distances(X))
