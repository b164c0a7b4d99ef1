"""HDBSCAN's work on the device: the tree of mutual reachability, and where new points join it."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from gpuclust import progress
from gpuclust.algorithms.density.core_distances import batches, core_distances
from gpuclust.algorithms.spanning_tree import LISTED, spanning_tree
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Index
from gpuclust.backend.interface.spanning_tree import TreeEdges

Stretch = Callable[[Array], Array]
"""Multiplies reduced core distances by alpha, which orders edges as dividing distances would."""


class Reachability(NamedTuple):
    """Reduced core distances, those times alpha, and the mutual reachability spanning tree."""

    core: Array
    stretched: Array
    tree: TreeEdges


class Attachments(NamedTuple):
    """Each query's reduced core distance, the row that it joins, and their reduced distance."""

    core: Array
    rows: Array
    reduced: Array


def mutual_reachability(
    backend: Backend,
    index: Index,
    points: Array,
    min_samples: int,
    weights: Array | None,
    stretch: Stretch,
) -> Reachability:
    """Return the minimum spanning tree of the `points` of `index` under mutual reachability."""
    n = len(points)
    core, neighbors = core_distances(backend, index, n, points, min_samples, weights, listed=LISTED)
    stretched = stretch(core)
    return Reachability(core, stretched, spanning_tree(backend, index, n, stretched, neighbors))


def attach(
    backend: Backend,
    index: Index,
    core: Array,
    queries: Array,
    min_samples: int,
    weights: Array | None,
    stretch: Stretch,
    listed: int,
) -> Attachments:
    """Join each query to the most reachable of its `listed` nearest points.

    `core` holds the points' reduced core distances. A query does not count towards its own, and
    the nearer point wins a tie, so a query that is one of the points joins itself.
    """
    xp, stretched = backend.xp, stretch(core)

    def attach_batch(batch: Array) -> Attachments:
        own, (rows, reduced) = core_distances(
            backend, index, len(core), batch, min_samples, weights, own=False, listed=listed
        )
        reach = xp.maximum(stretched[rows], reduced)
        xp.maximum(reach, stretch(own)[:, None], out=reach)
        best = xp.arange(len(rows)), reach.argmin(axis=1)
        return Attachments(own, rows[best], reduced[best])

    pieces = []
    for batch in batches(backend, len(queries), listed):
        with progress.reporting(None) if batch.stop - batch.start < len(queries) else nullcontext():
            pieces.append(attach_batch(queries[batch]))
    return Attachments(*(xp.concatenate(column) for column in zip(*pieces, strict=True)))
