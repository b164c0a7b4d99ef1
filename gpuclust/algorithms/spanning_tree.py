"""The minimum spanning tree of all pairs, by Borůvka's method (1926).

Edges are ordered by (weight, reduced distance, lower row, higher row). That order is total, so the
tree is unique, whichever components choose their edges in whichever round.

Searches are the cost, and three things avoid them. A row's list of neighbours usually holds its
cheapest edge, provably. A row remembers a floor below which it has no unlisted edge, and rests
while its component knows a cheaper one. And the half of the components that would need the most
searches sit the round out, since the others tend to join them anyway.
"""

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.search import Index, Neighbors
from gpuclust.backend.interface.spanning_tree import OutgoingEdges, TreeEdges

LISTED = 8
"""The length of the lists of neighbours, where the caller has none."""


def spanning_tree(
    backend: Backend,
    index: Index,
    n: int,
    core: Array | None = None,
    neighbors: Neighbors | None = None,
) -> TreeEdges:
    """Return the minimum spanning tree of the `n` points of `index`, by (weight, first, second).

    An edge weighs its reduced distance or, given the reduced `core` distances, the greatest of that
    and its ends' `core`. `neighbors` is the result of `search.nearest` among the points, for any k.
    A matrix of distances must be symmetric for the tree to be minimal.
    """
    xp = backend.xp
    if neighbors is None:
        neighbors = backend.search.nearest(index, None, min(n, LISTED))
    core = xp.zeros(n) if core is None else core
    floors = xp.maximum(core, neighbors.reduced[:, -1])
    labels, count = xp.arange(n, dtype=np.int32), n
    edges = OutgoingEdges(xp.arange(n, dtype=np.int32), xp.zeros(n), xp.zeros(n))
    pieces = [TreeEdges(labels[:0], labels[:0], floors[:0])]
    while count > 1:
        backend.spanning_tree.renew_edges(neighbors, labels, core, edges)
        # At equal weight a listed edge precedes any other, so reaching the floor proves it.
        choosing, rows, bounds = backend.spanning_tree.plan_round(labels, count, edges, floors)
        if len(rows):
            found = backend.spanning_tree.outgoing_edges(index, labels, rows, core, bounds)
            backend.spanning_tree.record_edges(rows, found, edges, floors)
        labels, taken = backend.spanning_tree.contract(labels, choosing, edges)
        pieces.append(taken)
        count -= len(taken.first)
        progress.report("spanning tree", n.bit_length() - (count - 1).bit_length(), n.bit_length())
    first, second, reduced = (xp.concatenate(column) for column in zip(*pieces, strict=True))
    order = (first.astype(np.int64) * n + second).argsort()
    order = order[reduced[order].argsort(kind="stable")]
    return TreeEdges(first[order], second[order], reduced[order])
