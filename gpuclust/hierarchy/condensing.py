"""The condensed tree of HDBSCAN (Campello, Moulavi and Sander 2013).

Going down from the root, a part lighter than the least cluster size falls out of its cluster, and
a cluster splits where two or more heavier parts remain. Merges of equal height are undone at once,
so the tree does not depend on the order in which a spanning tree lists them.

Nodes are numbered as in SciPy's linkage matrix. A row of weight w stands for w copies, which part
at its core distance. Density, the paper's lambda, is 1 / height.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.jit.compiler import compiled, inlined

ROUNDING = 1 - 2.0**-40
"""A sum of weights reaches a size if it reaches this share of it: ten weights of 0.1 make 1."""


class CondensedTree(NamedTuple):
    """Clusters, of which 0 is the root and parents come first, and where each row leaves them."""

    parents: np.ndarray
    births: np.ndarray
    """The height at which each cluster splits off; infinite for the root."""
    deaths: np.ndarray
    """The height at which it splits, or loses its last rows but for a pile of copies."""
    sizes: np.ndarray
    stabilities: np.ndarray
    homes: np.ndarray
    """The last cluster that holds each row."""
    exits: np.ndarray
    """The height at which the row falls out of it."""


class _Nodes(NamedTuple):
    heights: np.ndarray
    sizes: np.ndarray
    parts: np.ndarray
    """The heavy parts that remain when all merges of a node's height are undone, up to 2."""
    clusters: np.ndarray
    exits: np.ndarray
    """Negative while the node is still in its cluster."""


def density(heights: np.ndarray) -> np.ndarray:
    """Return the paper's lambda, which is infinite among duplicates."""
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / heights


def condense(
    linkage: np.ndarray, core: np.ndarray, weights: np.ndarray | None, min_size: float
) -> CondensedTree:
    """Condense a linkage matrix of mutual reachability, given the rows' core distances."""
    n = len(core)
    nodes = _Nodes(
        heights=np.concatenate([core, linkage[:, 2]]),
        sizes=np.ones(2 * n - 1),
        parts=np.zeros(2 * n - 1, np.int8),
        clusters=np.zeros(2 * n - 1, np.int32),
        exits=np.full(2 * n - 1, -1.0),
    )
    if weights is not None:
        nodes.sizes[:n] = weights
    min_size *= ROUNDING
    _count_parts(linkage, nodes, min_size)
    room = 2 * int(min(n, nodes.sizes[-1] / min_size)) + 1
    clusters = [np.zeros(room, dtype) for dtype in (np.int32, float, float, float, float)]
    rows = [nodes.clusters[:n], nodes.exits[:n]]
    count = _descend(linkage, nodes, min_size, CondensedTree._make(clusters + rows))
    tree = CondensedTree._make(array.copy() for array in [a[:count] for a in clusters] + rows)
    _end_above_copies(tree, nodes.sizes[:n], min_size)
    return tree


def _end_above_copies(tree: CondensedTree, weights: np.ndarray, min_size: float) -> None:
    """End a cluster of infinitely dense duplicates at the density of its densest other row.

    Beside the infinite density of copies, every other row would be a complete outlier. That is
    right only where those rows are too few to be a cluster themselves.
    """
    if tree.deaths.all():
        return
    rows = np.flatnonzero((tree.deaths[tree.homes] == 0) & (tree.exits > 0))
    lowest = np.full(len(tree.deaths), np.inf)
    np.minimum.at(lowest, tree.homes[rows], tree.exits[rows])
    enough = np.bincount(tree.homes[rows], weights[rows], len(lowest)) >= min_size
    enough &= lowest < np.inf
    tree.deaths[enough] = lowest[enough]


@compiled
def _count_parts(linkage: np.ndarray, nodes: _Nodes, min_size: float) -> None:
    for merge in range(len(linkage)):
        size, parts = 0.0, 0
        for side in range(2):
            child = np.int64(linkage[merge, side])
            size += nodes.sizes[child]
            if nodes.heights[child] >= linkage[merge, 2]:
                parts += nodes.parts[child]
            else:
                parts += nodes.sizes[child] >= min_size
        node = len(linkage) + 1 + merge
        nodes.sizes[node], nodes.parts[node] = size, min(parts, 2)


@compiled
def _descend(linkage: np.ndarray, nodes: _Nodes, min_size: float, tree: CondensedTree) -> int:
    """Hand each node's cluster down to its children, and return the number of clusters."""
    n, count = len(linkage) + 1, 1
    tree.parents[0], tree.births[0], tree.sizes[0] = -1, np.inf, nodes.sizes[-1]
    _persist(tree, 0, nodes.sizes[-1], np.inf, nodes.heights[-1])
    for merge in range(n - 2, -1, -1):
        node, height = n + merge, linkage[merge, 2]
        for side in range(2):
            child = np.int64(linkage[merge, side])
            cluster, fallen = nodes.clusters[node], nodes.exits[node]
            if fallen < 0 and nodes.heights[child] >= height:
                nodes.parts[child] = nodes.parts[node]
            elif fallen < 0 and nodes.sizes[child] < min_size:
                fallen = height
            elif fallen < 0:
                if nodes.parts[node] > 1:
                    tree.parents[count], tree.births[count] = cluster, height
                    tree.sizes[count] = nodes.sizes[child]
                    cluster, count = count, count + 1
                _persist(tree, cluster, nodes.sizes[child], height, nodes.heights[child])
            nodes.clusters[child], nodes.exits[child] = cluster, fallen
    for row in range(n):
        if nodes.exits[row] < 0:
            nodes.exits[row] = nodes.heights[row]
    return count


@inlined
def _persist(tree: CondensedTree, cluster: int, size: float, upper: float, lower: float) -> None:
    """Add to a cluster's stability between two heights, independently of the rows' order."""
    tree.deaths[cluster] = lower
    if 1 / lower > 1 / upper:
        tree.stabilities[cluster] += size * (1 / lower - 1 / upper)
