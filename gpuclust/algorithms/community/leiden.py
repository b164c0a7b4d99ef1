"""The Leiden method: move vertices between communities, refine those, aggregate, and repeat.

Traag, Waltman and van Eck (2019). From Louvain to Leiden: guaranteeing well-connected communities.
Sahu (2023). GVE-Leiden: fast Leiden algorithm for community detection in shared memory setting.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.community import Graph

ITERATIONS = 2
_SWEEPS = 4
"""On each level. Further ones gain less than the next level or iteration does in the same time."""


class Communities(NamedTuple):
    """Each vertex's int32 community, from 0 in the order of their lowest vertices."""

    labels: Array
    n_communities: int
    modularity: float


def leiden(
    backend: Backend,
    graph: Graph,
    resolutions: Sequence[float],
    rng: np.random.RandomState,
    n_iterations: int = ITERATIONS,
    together: Array | None = None,
    nested: bool = True,
) -> list[Communities]:
    """Return connected communities of high modularity for each resolution, in the order given.

    Only the highest resolution starts from single vertices. Each lower one merges the communities
    of the one above, which costs next to nothing. Unless the levels are to be `nested`, one
    iteration on the whole graph then lets vertices change sides. Vertices with the same int32 in
    `together`, which is below their number and names a connected set, stay together.
    """
    xp, n, total = backend.xp, len(graph.degrees), int(graph.degrees.sum())
    vertices = xp.arange(n, dtype=np.int32)
    if together is not None:
        vertices, count = _numbered(backend, together, n)
        graph = backend.community.aggregate(graph, vertices, count) if count < n else graph
    labels, merged = xp.arange(len(graph.degrees), dtype=np.int32), graph
    ladder = sorted(set(resolutions), reverse=True)
    found: dict[float, Communities] = {}
    for resolution in ladder:
        penalty, rounds = resolution / (total or 1), n_iterations
        if found:
            alone = xp.arange(len(merged.degrees), dtype=np.int32)
            groups, merged = _iterate(backend, merged, alone, penalty, rng)
            labels, rounds = groups.take(labels), 0 if nested else 1
        for done in range(rounds):
            progress.report("communities", len(found) * rounds + done, len(ladder) * rounds)
            labels, merged = _iterate(backend, graph, labels, penalty, rng)
        numbered = _numbered(backend, labels.take(vertices), len(merged.degrees))
        found[resolution] = Communities(*numbered, _modularity(backend, merged, resolution))
    progress.report("communities", len(ladder), len(ladder))
    return [found[resolution] for resolution in resolutions]


def _iterate(
    backend: Backend, graph: Graph, labels: Array, penalty: float, rng: np.random.RandomState
) -> tuple[Array, Graph]:
    """Improve `labels` by one iteration. Return them, and the graph of their communities.

    It ends when the refinement merges nothing. Each vertex of that level is then a community, and
    is connected because it grew only by refinements.
    """
    xp, steps = backend.xp, backend.community
    owners = xp.arange(len(labels), dtype=np.int32)
    while True:
        n, (moving, refining) = len(labels), rng.randint(2**31 - 1, size=2).tolist()
        labels = steps.move_vertices(graph, labels, penalty, moving, _SWEEPS)
        parts = steps.refine(graph, labels, penalty, refining)
        founds = parts == xp.arange(n, dtype=np.int32)
        founders = xp.flatnonzero(founds)
        if len(founders) == n:
            return owners, graph
        groups = (xp.cumsum(founds, dtype=np.int32) - 1).take(parts)
        graph, owners = steps.aggregate(graph, groups, len(founders)), groups.take(owners)
        labels = _lowest_members(backend, labels.take(founders), 2 * n)


def _lowest_members(backend: Backend, labels: Array, bound: int) -> Array:
    """Rename each label below `bound` after the lowest vertex that has it."""
    vertices = backend.xp.arange(len(labels), dtype=np.int64)
    return backend.spanning_tree.group_minima(vertices, labels, bound).take(labels).astype(np.int32)


def _numbered(backend: Backend, labels: Array, bound: int) -> tuple[Array, int]:
    """Return labels from 0 in the order of their lowest vertices, and how many there are."""
    xp, lowest = backend.xp, _lowest_members(backend, labels, bound)
    counts = xp.cumsum(lowest == xp.arange(len(labels), dtype=np.int32), dtype=np.int32)
    return counts.take(lowest) - 1, int(counts[-1])


def _modularity(backend: Backend, communities: Graph, resolution: float) -> float:
    """Score the graph of the communities. A graph without edges scores 0."""
    degrees = backend.to_host(communities.degrees)
    if (total := int(degrees.sum())) == 0:
        return 0.0
    inside = (total - int(communities.weights.sum())) / total
    return inside - resolution * float(np.square(degrees / total).sum())
