"""Host code for `kernels/sparse/inverted.cu` and `kernels/sparse/passes.cu`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend import summation
from gpuclust.backend.batches import values_per_row
from gpuclust.backend.cuda.arguments import norm_struct
from gpuclust.backend.cuda.density import order_by
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.kmeans.sums import CudaGroupSums
from gpuclust.backend.cuda.pacing import (
    affordable,
    affordable_pairs,
    in_launches,
    may_overrun,
    paced,
    parts,
    resume_until_done,
)
from gpuclust.backend.cuda.search.index import CudaIndex
from gpuclust.backend.cuda.search.traversal import Arranged, Traversal
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.density import Ordering
from gpuclust.backend.interface.kmeans import Grid, GroupSums, RunningMeans
from gpuclust.backend.interface.search import Index
from gpuclust.backend.sparse.kmeans import SparseCenterSearch
from gpuclust.backend.sparse.loops import Inverted, Least
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.backend.summation import LANES

_CHUNK = 1024  # kSparseChunk
_SEARCH_WARPS = 4  # of a block, each with a query
_SEARCH_BLOCKS = 6  # on a multiprocessor, as shared memory allows at best
# A block of distances, and the few temporaries like it that its reader makes.
_BYTES_PER_PAIR = 40


class CudaSparseLoops:
    """See `gpuclust.backend.sparse.loops.SparseLoops`."""

    center_search = SparseCenterSearch

    def __init__(self, device: Device) -> None:
        self._device, self._block_pairs = device, 0

    def block_pairs(self) -> int:
        if not self._block_pairs:  # asking for free memory takes a call to the driver
            self._block_pairs = min(self._device.scratch_bytes() // _BYTES_PER_PAIR + 1, 1 << 26)
        return self._block_pairs

    def powers(self, X: SparseRows, p: float) -> Array:
        out = self._device.xp.empty(len(X), np.float64)
        self._device.each("SparsePowers", len(X), norm=norm_struct(p), points=_csr(X), powers=out)
        return out

    def unit_values(self, X: SparseRows) -> Array:
        units = self._device.xp.empty(X.size, np.float64)
        self._device.each("SparseUnits", len(X), points=_csr(X), units=units)
        return units

    def transposed(self, X: SparseRows) -> SparseRows:
        xp, order = self._device.xp, X.columns.argsort(kind="stable")
        bounds = xp.searchsorted(X.columns[order], xp.arange(X.width + 1, dtype=np.int32))
        values, rows = X.values[order], X.owners()[order]
        return X.but(values=values, columns=rows, bounds=bounds, width=len(X), longest=len(X))

    def index(self, inverted: Inverted) -> Index:
        return CudaIndex(SparseProduct(self._device, inverted))

    def distances(
        self, queries: SparseRows, inverted: Inverted, tolerance: float, caps: Array | None = None
    ) -> Array:
        device, n = self._device, len(inverted.points)
        reduced = device.xp.empty((len(queries), n), np.float64)
        merged = values_per_row(queries) + values_per_row(inverted.points)
        most = affordable_pairs(device, inverted.p, merged) // max(n, 1)
        sides = _sides(device, inverted, queries, searching=caps is not None)
        for rows in in_launches(device, len(queries), most):
            device.each(
                "SparseDistances",
                len(reduced[rows]) * -(-n // _CHUNK) * LANES,
                sides=sides,
                first=rows.start,
                stop=rows.stop,
                tolerance=tolerance,
                caps=caps,
                reduced=reduced,
            )
        return reduced

    def reachability_order(
        self, X: SparseRows, inverted: Inverted | None, core: Array, limit: float
    ) -> Ordering:
        if inverted is None:
            offers = pack("GraphOffers", graph=_csr(X))
        else:
            offers = pack("SparseOffers", sides=_sides(self._device, inverted, None, True))
        return order_by(self._device, offers, 2**30 // (X.size + len(X)), core, limit)

    def products(self, X: SparseRows, by_column: Array, labels: Array | None) -> Array:
        device, k = self._device, by_column.shape[1]
        out = device.xp.empty((len(X), k if labels is None else 1), np.float64)
        most = affordable(device, float64=2, accesses=1) // out.shape[1]
        for rows in _in_launches_of_entries(device, X, most):
            device.each(
                "SparseProducts",
                out[rows].size,
                points=_csr(X).but(bounds=X.bounds[rows.start :], n=rows.stop - rows.start),
                by_column=by_column,
                k=k,
                labels=None if labels is None else labels[rows],
                products=out[rows],
            )
        return out

    def least_excess(
        self, X: SparseRows, by_column: Array, squares: Array, measured: bool
    ) -> Least:
        device, n, k = self._device, len(X), len(squares)
        found = Least(device.xp.empty(n, np.int32), *device.xp.empty((2, n), np.float64))
        members = {"points": _csr(X), "by_column": by_column, "squares": squares, **found._asdict()}
        members |= {"rounded": None, "width": len(by_column), "measured": measured}
        if not device.fast_float64:
            members["rounded"] = device.xp.empty((len(by_column) + 1, k), np.float32)
            members["rounded"][:-1], members["rounded"][-1] = by_column, squares
        terms = (X.size / max(n, 1) + 8) * (k + -k % LANES)  # of a row, which may need float64
        most = affordable(device, float64=2 * terms, float32=2 * terms)
        for start, stop in paced(device, "assigning", n, int(2**34 / terms), most=2 * most):
            device.each(
                "LeastExcess", (stop - start) * LANES, **members, k=k, start=start, stop=stop
            )
        return found

    def center_squares(self, by_column: Array) -> Array:
        return self._device.xp.square(by_column).sum(axis=0)

    def take_rows(self, X: SparseRows, rows: Array) -> SparseRows:
        return X[rows]

    def running_means(self, *batch: Any) -> RunningMeans:
        return summation.running_means(self._device.xp, self.group_sums, *batch)

    def group_sums(
        self, X: SparseRows, weights: Array | None, n_groups: int, grid: Grid
    ) -> GroupSums:
        return _SparseGroupSums(self._device, X, weights, n_groups, grid)


class _Queries(NamedTuple):
    sides: Struct
    values_per_row: int


class SparseProduct(Traversal):
    """A search through the inverted index."""

    name = "inverted"

    def __init__(self, device: Device, inverted: Inverted) -> None:
        self.device, self._inverted = device, inverted
        self.points = self.arrange(None)

    def arrange(self, queries: SparseRows | None) -> Arranged:
        rows = self._inverted.points if queries is None else queries
        sides = _sides(self.device, self._inverted, queries, searching=True)
        return Arranged(len(rows), None, _Queries(sides, values_per_row(rows)))

    def search(self, stage: str, reducer: Struct, queries: Arranged, tagged: bool = False) -> None:
        device, X, (sides, length) = self.device, self._inverted.points, queries.layout

        def launch(resumed: Struct, blocks: int) -> None:
            members = {"sides": sides, "first": 0, "stop": queries.n, "reducer": resumed}
            device.launch(pack("SparseSearch", **members), blocks)

        merged = affordable_pairs(device, self._inverted.p, length + values_per_row(X))
        if may_overrun(device, queries.n * len(X), merged, min(queries.n, _SEARCH_WARPS) * len(X)):
            blocks = _SEARCH_BLOCKS * device.multiprocessors
            return resume_until_done(device, stage, reducer, queries.n, blocks, launch)
        first = 2**34 // (X.size + len(X))
        for start, stop in paced(device, stage, queries.n, first, 24 * device.multiprocessors):
            members = {"sides": sides, "first": start, "stop": stop, "reducer": reducer}
            device.each("SparseSearch", (stop - start) * LANES, **members)


class _SparseGroupSums(CudaGroupSums):
    def regroup(self, labels: Array) -> None:
        given = self._for_moves
        names = "weights", "columns", "limb_count", "top_rounder", "limbs", "changed"
        members = {name: given[name] for name in names} | {"former": self._labels, "labels": labels}
        self._device.each("MoveSparseRows", len(labels) * LANES, points=_csr(given["X"]), **members)
        self._labels = labels


def _in_launches_of_entries(device: Device, X: SparseRows, most: int) -> Iterator[slice]:
    """Like `in_launches`, for whole rows that have about `most` entries together."""
    starts = [part.start for part in parts(X.size, most)[1:]]
    cuts = np.unique(X.bounds.get().searchsorted(starts)).tolist() if starts else []
    for start, stop in pairwise([0, *cuts, len(X)]):
        if start:
            device.synchronize()
        yield slice(start, stop)


def _csr(X: SparseRows) -> Struct:
    return pack("Csr", values=X.values, columns=X.columns, bounds=X.bounds, n=len(X))


def _sides(
    device: Device, inverted: Inverted, queries: SparseRows | None, searching: bool
) -> Struct:
    members = inverted.sides(queries, searching, CudaSparseLoops(device).powers, _csr)
    return pack("Sides", norm=norm_struct(inverted.p), **members)
