"""Host code for the reducer of `kernels/foreign.cuh` and the steps of `kernels/forest.cu`."""

from functools import cached_property

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.rows import piles_of_copies, reorder
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.cuda.tiles import Tiles
from gpuclust.backend.cuda.traversal import Traversal
from gpuclust.backend.interface import Array, ForeignEdges, Neighbors

STAGE = "nearest in other clusters"


class ForeignSearch:
    """`Index.nearest_foreign` for one traversal. `X` is None when only distances are known."""

    def __init__(self, walker: Traversal, X: Array | None) -> None:
        self._walker, self._device, self._X = walker, walker.device, X

    @cached_property
    def _earlier_copies(self) -> Array | None:
        """For each row, an identical lower one, or -1."""
        if self._X is None:
            return None
        n, (order, piles) = len(self._X), piles_of_copies(self._device, self._X)
        earlier = self._device.xp.empty(n, np.int32)
        self._device.each("LinkCopies", n, order=order, piles=piles, n=n, earlier=earlier)
        return earlier

    def run(
        self, labels: Array, rows: Array | None, core: Array | None, bounds: Array | None
    ) -> ForeignEdges:
        """See `Index.nearest_foreign`."""
        xp, walker, n = self._device.xp, self._walker, len(labels)
        originals, count = walker.points.originals, n if rows is None else len(rows)
        found = ForeignEdges(xp.empty(count, np.int32), xp.empty(count), xp.empty(count))
        tags, core_by_place = xp.empty(n, np.int32), xp.empty(n)
        self._device.each(
            "TagForeign",
            n,
            labels=labels,
            core=xp.zeros(n) if core is None else core,
            earlier=self._earlier_copies,
            originals=originals,
            n=n,
            tags=tags,
            core_by_place=core_by_place,
        )
        queries, places, slots = walker.points, None, originals
        tiled = isinstance(walker, Tiles)
        if rows is not None and tiled and self._X is not None:
            # A tile costs the same however few of its rows search.
            queries, places = walker.arrange(self._X.take(rows, axis=0)), rows
        elif rows is not None:
            slots = self._device.all_ones(n, np.int32)
            self._device.each("NumberRows", count, rows=rows, n=count, slots=slots)
            slots = reorder(self._device, slots, originals)
        reducer = pack(
            "Foreign",
            tags=tags,
            core=core_by_place,
            originals=originals,
            places=places,
            slots=slots,
            all_answer=bounds is None,
            # Tiles meet every pair whatever the limit, so an answer is cheap, and a better floor.
            bounds=None if bounds is None or tiled else xp.abs(bounds),
            rows=found.rows,
            distances=found.reduced,
            weights=found.weights,
        )
        walker.search(STAGE, reducer, queries, tagged=True)
        return found


def renew_foreign(
    device: Device, neighbors: Neighbors, labels: Array, core: Array, edges: ForeignEdges
) -> None:
    """See `Backend.renew_foreign`."""
    n, k = neighbors.rows.shape
    lists = {"neighbors": neighbors.rows, "distances": neighbors.reduced, "n": n, "k": k}
    device.each("RenewForeign", n, labels=labels, core=core, **lists, **edges._asdict())


def group_minima(device: Device, values: Array, labels: Array, n_groups: int) -> Array:
    """See `Backend.group_minima`."""
    top = np.inf if values.dtype.kind == "f" else np.iinfo(np.int64).max
    minima, n = device.xp.full(n_groups, top, values.dtype), len(values)
    bits = {"values": values.view(np.int64), "minima": minima.view(np.int64)}
    device.each("GroupMinima", n, labels=labels, n=n, **bits)
    return minima


def join(device: Device, n: int, first: Array, second: Array) -> tuple[Array, Array]:
    """See `Backend.join`."""
    xp, edges = device.xp, len(first)
    parent, roots = xp.arange(n, dtype=np.int32), xp.empty(n, np.int32)
    joined = xp.empty(edges, np.bool_)
    device.each(
        "JoinEdges", edges, first=first, second=second, n=edges, parent=parent, joined=joined
    )
    device.each("FindRoots", n, parent=parent, n=n, roots=roots)
    return roots, joined
