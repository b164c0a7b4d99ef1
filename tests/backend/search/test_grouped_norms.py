import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.backend.cpu.backend import CpuBackend
from gpuclust.backend.norms import Group, Grouped, power
from tests import oracles
from tests.backend.index_checks import check_clusters, check_weights

# Coordinates are whole numbers, so many pairs lie exactly on each limit.
NORMS = {
    "space, time": [Group(2, 2.0, 25.0), Group(1, 1.0, 3.0)],
    "box, equal": [Group(2, math.inf, 9.0), Group(1, 1.0, 0.0)],
    "other powers": [Group(1, 1.5, 11.5), Group(2, 3.0, 91.0)],
}


@pytest.mark.parametrize("traversal", ["tree", "difference"])
@pytest.mark.parametrize("groups", NORMS.values(), ids=NORMS)
def test_every_group_must_be_within_its_own_limit(backend, groups, traversal):
    rng = np.random.default_rng(0)
    X = rng.integers(0, [70, 70, 25], (1100, 3)) + np.array([0, 1e9, 1e15])
    X[:80] = X[80]
    parts = np.split(X, [groups[0].width], axis=1)
    near = np.logical_and(
        *(
            oracles.reduced_distances(A, p=g.p) <= g.limit
            for A, g in zip(parts, groups, strict=True)
        )
    )
    index = backend.search.build_index(backend.asarray(X), Grouped(tuple(groups)), traversal)
    assert index.name == traversal
    neighborhoods = backend.density.neighborhoods(index, 0.0)
    core = neighborhoods.core_points(None, 5)
    expected = near.sum(axis=1) >= 5
    assert 0.1 < expected.mean() < 0.95
    assert_array_equal(backend.to_host(core), expected)
    assert_array_equal(
        backend.to_host(neighborhoods.components(core)), oracles.link(near, expected)
    )


@pytest.mark.parametrize(("kinds", "traversal"), [(200, "tree"), (1, "difference")])
def test_wide_points_take_the_cpu_tree_if_an_attribute_prunes(kinds, traversal):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(2100, 30)), rng.integers(kinds, size=2100)])
    norm = Grouped((Group(30, 2.0, 16.0), Group(1, 1.0, 0.0)))
    assert CpuBackend().search.build_index(X, norm).name == traversal


@pytest.mark.parametrize("p", [1.0, 2.0, np.inf])
@pytest.mark.parametrize("step", [1.0, 0.1], ids=["whole", "fractions"])
def test_a_float32_copy_leaves_ties_and_near_misses_to_float64(emulator, p, step):
    card, rng = emulator("sm_89", 1), np.random.default_rng(0)
    X = (rng.integers(0, [22, 22, 7, 3], (900, 4)) + np.array([1e3, 0, 1e9, -1])) * step
    queries = X[:200] + rng.choice([0, 0, 0, 1e-12, -1e-7], (200, 4))
    groups = (
        Group(2, p, power(3 * step, p)),
        Group(1, 1.0, step),
        Group(1, 1.0, 0.0),
    )

    def reduced(rows):
        parts = zip(np.split(rows, [2, 3], 1), np.split(X, [2, 3], 1), groups, strict=True)
        near = [oracles.reduced_distances(A, B, g.p) <= g.limit for A, B, g in parts]
        return np.where(np.all(near, axis=0), 0, np.inf)

    index = card.backend.search.build_index(card.backend.asarray(X), Grouped(groups), "tree")
    check_clusters(card.backend, index, reduced(X), 0.0, 5)
    check_weights(card.backend, index, queries, reduced(queries), 0.0)
    assert "run_CopyToFloat32" in card.counters.launches
