"""Builds a k-d tree of bounding boxes.

Nodes are numbered as in a heap: the root is 1, and the children of `node` are `2 * node` and
`2 * node + 1`. Each holds a run of positions. Splits halve the count, not the extent, so outliers
and duplicates cannot deepen the tree. Each leaf is one block of `distance.as_blocks`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backend.cpu.distances.exact import LANES, as_queries
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.threads import run_slices, slice_size

SLICE_POINTS = 1 << 15


class Boxes(NamedTuple):
    """A tree, and its points in its own order."""

    order: np.ndarray
    points: np.ndarray
    blocks: np.ndarray
    leaves: np.ndarray
    """The node of each block."""
    spans: np.ndarray
    """Each node's first position, and the one past its last."""
    lows: np.ndarray
    highs: np.ndarray


def build_boxes(X: np.ndarray, scales: list[float] | None = None) -> Boxes:
    """Arrange the points of `X` in a tree. `scales` make the columns' extents comparable."""
    factors = np.ones(X.shape[1]) if scales is None else np.array(scales)
    X = as_queries(X)
    n_blocks = -(-len(X) // LANES)
    depth = (n_blocks - 1).bit_length()
    order, keys = np.arange(len(X), dtype=np.int32), np.empty(len(X))
    spans = np.zeros((2 << depth, 2), np.int64)
    spans[1, 1] = len(X)
    for level in range(depth):
        split = partial(_split_nodes, X, factors, order, keys, spans, 1 << level)
        run_slices(None, 1 << level, max(1, (SLICE_POINTS << level) // len(X)), split)
        progress.report("index", level + 1, depth)
    sizes = spans[:, 1] - spans[:, 0]
    leaves = np.flatnonzero((sizes > 0) & (sizes <= LANES))
    leaves = leaves[np.argsort(spans[leaves, 0])]
    points, blocks = np.empty(X.shape), np.empty((n_blocks, X.shape[1], LANES))
    corners = np.empty((2, n_blocks, X.shape[1]))
    fill = partial(_fill_leaves, X, order, points, blocks, corners)
    run_slices(None, n_blocks, slice_size(n_blocks, 8 * LANES * (X.shape[1] + 4)), fill)
    lows = reduce_upwards(np.minimum, leaves, corners[0])
    highs = reduce_upwards(np.maximum, leaves, corners[1])
    return Boxes(order, as_queries(points), blocks, leaves, spans, lows, highs)


@compiled
def _fill_leaves(
    X: np.ndarray,
    order: np.ndarray,
    points: np.ndarray,
    blocks: np.ndarray,
    corners: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Copy the leaves' points in order, as rows and as blocks, and find their boxes."""
    for block in range(first, last):
        for column in range(X.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(LANES):
                position = min(block * LANES + lane, len(X) - 1)
                value = X[order[position], column]
                points[position, column] = blocks[block, column, lane] = value
                low, high = min(low, value), max(high, value)
            corners[0, block, column], corners[1, block, column] = low, high


def reduce_upwards(combine: np.ufunc, leaves: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each node the minimum or maximum of its leaves' `values`."""
    first = 1 << (len(leaves) - 1).bit_length()
    nodes = np.zeros((2 * first, *values.shape[1:]), values.dtype)
    # A leaf one level above the bottom stands in for both of its missing children.
    copies = np.where(leaves < first, 2, 1)
    nodes[first:] = np.repeat(values, copies, axis=0)
    while first > 1:
        children = nodes[first : 2 * first]
        combine(children[::2], children[1::2], out=nodes[first // 2 : first])
        first //= 2
    return nodes


@compiled
def _split_nodes(
    X: np.ndarray,
    scales: np.ndarray,
    order: np.ndarray,
    keys: np.ndarray,
    spans: np.ndarray,
    leftmost: int,
    first: int,
    last: int,
) -> None:
    for node in range(leftmost + first, leftmost + last):
        start, stop = spans[node, 0], spans[node, 1]
        if stop - start <= LANES:
            continue
        rows, values = order[start:stop], keys[start:stop]
        column = _widest_column(X, scales, rows)
        for slot in range(len(rows)):
            values[slot] = X[rows[slot], column]
        half = (len(rows) + LANES - 1) // LANES // 2 * LANES
        _select(values, rows, half)
        spans[2 * node, 0], spans[2 * node, 1] = start, start + half
        spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start + half, stop


@inlined
def _widest_column(X: np.ndarray, scales: np.ndarray, rows: np.ndarray) -> int:
    """Judge from a sample, which is cheap and mostly misses outliers."""
    widest, widest_extent = 0, -1.0
    for column in range(X.shape[1]):
        low, high = np.inf, -np.inf
        for slot in range(0, len(rows), max(4, len(rows) // 64)):
            low, high = min(low, X[rows[slot], column]), max(high, X[rows[slot], column])
        extent = (high - low) * scales[column]
        if extent > widest_extent:
            widest, widest_extent = column, extent
    return widest


@inlined
def _select(keys: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Move the `count` lowest (key, row) to the front, by quickselect.

    With the row as a tie-break no two entries are equal, and duplicates lie in row order.
    """
    start, stop, random = 0, len(keys), len(keys)
    while start < count < stop:
        random = (random * 48271 + 1) % 2147483647
        pivot = start + random % (stop - start)
        pivot_key, pivot_row = keys[pivot], rows[pivot]
        keys[pivot], rows[pivot] = keys[stop - 1], rows[stop - 1]
        # Swapping always, and advancing conditionally, leaves no branch to mispredict.
        below = np.uint64(start)
        for slot in range(np.uint64(start), np.uint64(stop - 1)):
            key, row = keys[slot], rows[slot]
            keys[slot], rows[slot] = keys[below], rows[below]
            keys[below], rows[below] = key, row
            below += np.uint64((key < pivot_key) | ((key == pivot_key) & (row < pivot_row)))
        middle = int(np.int64(below))
        keys[stop - 1], rows[stop - 1] = keys[middle], rows[middle]
        keys[middle], rows[middle] = pivot_key, pivot_row
        if middle < count:
            start = middle + 1
        else:
            stop = middle
