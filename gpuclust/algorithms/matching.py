"""The heaviest matching of a sparse table's rows to its columns, by the Hungarian method.

Rows enter one at a time, each along a shortest augmenting path. Dijkstra's search for that path
touches only the cells that it reaches. SciPy's solver resets every column for each row, which
takes quadratic time on many small clusters, and cannot be interrupted.

Rows and columns have prices of at least 0. A cell weighs at most the sum of its two prices, and
exactly that if it is matched. Whatever stays unmatched has the price 0.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust import progress
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.tournament import Tournament, empty_tournament, first_slot, set_key

SLICE_CELLS = 1 << 19


class _Table(NamedTuple):
    bounds: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class _Matching(NamedTuple):
    row_prices: np.ndarray
    column_prices: np.ndarray
    column_of: np.ndarray
    row_of: np.ndarray


class _Search(NamedTuple):
    """The matched columns that a search has reached, in slots by the order of their discovery."""

    slot_of: np.ndarray
    columns: np.ndarray
    distances: np.ndarray
    sources: np.ndarray
    """The row from which each slot's column is nearest."""
    queue: Tournament


def heaviest_matching(counts: csr_array) -> int:
    """Return the greatest sum of `counts` with at most one from each row and each column."""
    n, m = counts.shape
    table = _Table(*(a.astype(np.int64) for a in (counts.indptr, counts.indices, counts.data)))
    matching = _Matching(*(np.full(size, value) for value in (0, -1) for size in (n, m)))
    slot_of, columns, distances, sources = np.full((4, m), -1)
    search = _Search(slot_of, columns, distances, sources, empty_tournament(m))
    done = 0
    while done < n:
        done = _add_rows(table, matching, search, done, SLICE_CELLS)
        progress.report("matching", done, n)
    return int(matching.row_prices.sum() + matching.column_prices.sum())


@compiled
def _add_rows(table: _Table, matching: _Matching, search: _Search, start: int, budget: int) -> int:
    """Add rows until `budget` cells have been read, and return the number added so far."""
    for row in range(start, len(matching.column_of)):
        if budget < 0:
            return row
        for cell in range(table.bounds[row], table.bounds[row + 1]):
            gain = table.weights[cell] - matching.column_prices[table.columns[cell]]
            matching.row_prices[row] = max(matching.row_prices[row], gain)
        length, last_row, last_column, n_slots, n_read = _find_path(table, matching, search, row)
        budget -= n_read
        matching.row_prices[row] -= length
        for slot in range(n_slots):
            column, saving = search.columns[slot], max(length - search.distances[slot], 0)
            matching.column_prices[column] += saving
            matching.row_prices[matching.row_of[column]] -= saving
        _augment(matching, search, last_row, last_column)
        for slot in range(n_slots):
            search.slot_of[search.columns[slot]] = -1
            set_key(search.queue, slot, np.inf)
    return len(matching.column_of)


@inlined
def _find_path(
    table: _Table, matching: _Matching, search: _Search, row: int
) -> tuple[int, int, int, int, int]:
    """Find the shortest path from `row` to a free column, or to a row that gives its column up.

    Return its length, its last row, that row's new column or -1, the slots used and the cells read.
    """
    length, last_row, last_column = matching.row_prices[row], row, -1
    distance = n_slots = n_read = 0
    while True:
        reach = distance + matching.row_prices[row]
        if reach < length:
            length, last_row, last_column = reach, row, -1
        n_read += table.bounds[row + 1] - table.bounds[row]
        for cell in range(table.bounds[row], table.bounds[row + 1]):
            column = table.columns[cell]
            offer = reach + matching.column_prices[column] - table.weights[cell]
            slot = search.slot_of[column]
            if offer >= length or (slot >= 0 and offer >= search.distances[slot]):
                continue
            if matching.row_of[column] < 0:
                length, last_row, last_column = offer, row, column
                continue
            if slot < 0:
                slot, n_slots = n_slots, n_slots + 1
                search.slot_of[column], search.columns[slot] = slot, column
            search.distances[slot], search.sources[slot] = offer, row
            set_key(search.queue, slot, float(offer))
        slot = first_slot(search.queue)
        if search.queue.keys[slot] >= length:
            return length, last_row, last_column, n_slots, n_read
        set_key(search.queue, slot, np.inf)
        row, distance = matching.row_of[search.columns[slot]], search.distances[slot]


@inlined
def _augment(matching: _Matching, search: _Search, row: int, column: int) -> None:
    """Give the last row of a path its new column, and every earlier row that of the next."""
    while True:
        released, matching.column_of[row] = matching.column_of[row], column
        if column >= 0:
            matching.row_of[column] = row
        if released < 0:
            return
        row, column = search.sources[search.slot_of[released]], released
