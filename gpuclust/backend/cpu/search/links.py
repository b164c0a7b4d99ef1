"""Nearest neighbours among the rows within two links, with int8 products to rule most out."""

import math

import numpy as np

from gpuclust.backend.cpu.distances.frames import fit_frame
from gpuclust.backend.cpu.search.quantization import MAX_COLUMNS, Quantized, quantize
from gpuclust.backend.interface.search import Neighbors
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.formulas import precedes, squared_distance
from gpuclust.jit.threads import run_slices, slice_size
from gpuclust.jit.vectors import prefetch_row

_AHEAD = 6
"""Candidates whose bytes are on their way from memory."""


def nearest_linked(
    X: np.ndarray, known: Neighbors, links: np.ndarray, order: np.ndarray
) -> Neighbors:
    """See `SearchPrimitives.nearest_linked`."""
    (n, columns), frame, width = X.shape, fit_frame(X), links.shape[1]
    rounded, found = quantize(X, frame), Neighbors(known.rows.copy(), known.reduced.copy())
    if columns > MAX_COLUMNS:
        rounded.residuals[:] = np.inf
    fixed = read_only(X), rounded, rounded.words.view(np.uint8), frame.scale, links

    def search(start: int, stop: int) -> None:
        listed = np.zeros(width * (width + 1) + _AHEAD + 1, np.int32)
        scratch = np.zeros(n // 8 + 1, np.uint8), listed, np.empty(fixed[2].shape[1], np.int16)
        _search(*fixed, order[start:stop], found, *scratch)

    run_slices("nearest neighbours", n, slice_size(n, width * width * (columns // 16 + 8)), search)
    return found


@compiled
def _search(
    X: np.ndarray,
    rounded: Quantized,
    bytes_: np.ndarray,
    scale: float,
    links: np.ndarray,
    queries: np.ndarray,
    found: Neighbors,
    seen: np.ndarray,
    listed: np.ndarray,
    signed: np.ndarray,
) -> None:
    for i in queries:
        rows, reduced = found.rows[i], found.reduced[i]
        count = _list_candidates(links, i, rows, seen, listed)
        for column in range(len(signed)):
            signed[column] = bytes_[i, column] - 128
        reach = math.sqrt(reduced[-1]) * scale * (1 + 2.0**-40) + rounded.residuals[i]
        for at in range(count):
            j = np.uint32(listed[at])
            prefetch_row(bytes_, listed[at + _AHEAD])
            product = _product(signed, bytes_[j], rounded.starts[i])
            least = np.float64(rounded.squares[i]) + rounded.squares[j]
            least -= 2.0 * rounded.units[i] * rounded.units[j] * product
            if not least > (reach + rounded.residuals[j]) ** 2:
                _insert(rows, reduced, j, squared_distance(X, i, X, j))  # type: ignore[arg-type]
                reach = math.sqrt(reduced[-1]) * scale * (1 + 2.0**-40) + rounded.residuals[i]


@inlined
def _list_candidates(
    links: np.ndarray, i: int, known: np.ndarray, seen: np.ndarray, listed: np.ndarray
) -> int:
    """List each row within two links once, unless it is `known`. `seen` has a clear bit for all."""
    count = 0
    for j in known:
        seen[j >> 3] |= 1 << (j & 7)
    for j in links[i]:
        prefetch_row(links, j)
    for slot in range(-1, links.shape[1]):
        for link in links[i if slot < 0 else links[i, slot]]:
            j, bit = np.uint32(link >> 3), 1 << (link & 7)
            listed[count] = link
            count += (seen[j] & bit) == 0
            seen[j] |= bit
    for j in known:
        seen[j >> 3] = 0
    for j in listed[:count]:
        seen[j >> 3] = 0
    return count


@inlined
def _product(signed: np.ndarray, unsigned: np.ndarray, start: np.int32) -> np.int32:
    total = start
    for column in range(len(signed)):
        total = np.int32(total + np.int32(signed[column] * np.int16(unsigned[column])))
    return total


@inlined
def _insert(rows: np.ndarray, reduced: np.ndarray, row: int, distance: float) -> None:
    slot = len(rows)
    while slot > 0 and precedes(distance, row, reduced[slot - 1], rows[slot - 1]):
        if slot < len(rows):
            rows[slot], reduced[slot] = rows[slot - 1], reduced[slot - 1]
        slot -= 1
    if slot < len(rows):
        rows[slot], reduced[slot] = row, distance
