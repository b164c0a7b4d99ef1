"""`gpuclust.backend.interface.Index`, written once over the traversals."""

import numpy as np

from gpuclust.backend.cuda import rows
from gpuclust.backend.cuda.foreign import nearest_foreign
from gpuclust.backend.cuda.merging import improve_partners
from gpuclust.backend.cuda.neighborhoods import (
    FusedNeighborhoods,
    SearchedNeighborhoods,
    lowest_values,
    weigh_within,
)
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.cuda.tiles import Tiles
from gpuclust.backend.cuda.traversal import Traversal
from gpuclust.backend.interface import Array, ForeignEdges, Neighborhoods, Neighbors
from gpuclust.backend.pairs import Partners

# Below this many points even one pile of duplicates is searched in a few milliseconds.
_FEW_POINTS = 1024


class CudaIndex:
    """Points under one traversal. `X` is None when only their distances are known."""

    def __init__(self, walker: Traversal, X: Array | None) -> None:
        self.walker = walker
        self.traversal = walker.name
        self._device = walker.device
        self._copies = None if X is None else rows.Copies(walker.device, X)

    def within(self, limit: float) -> Neighborhoods:
        if isinstance(self.walker, Tiles):
            return FusedNeighborhoods(self.walker, limit, self._device.scratch_bytes())
        return SearchedNeighborhoods(self.walker, limit)

    def weigh_within(self, queries: Array, limit: float, weights: Array | None, cap: int) -> Array:
        return weigh_within(self.walker, self.walker.arrange(queries), limit, weights, cap)

    def lowest_within(self, queries: Array, limit: float, values: Array) -> Array:
        by_place = rows.reorder(self._device, values, self.walker.points.originals)
        return lowest_values(self.walker, self.walker.arrange(queries), limit, by_place)

    def improve_partners(
        self, queries: Array, slots: Array, own_slots: Array, sizes: Array, found: Partners
    ) -> None:
        improve_partners(self.walker, queries, slots, own_slots, sizes, found)

    def nearest_foreign(
        self,
        labels: Array,
        rows: Array | None = None,
        core: Array | None = None,
        bounds: Array | None = None,
    ) -> ForeignEdges:
        return nearest_foreign(self.walker, self._copies, labels, rows, core, bounds)

    def nearest(self, queries: Array | None, k: int) -> Neighbors:
        xp, points = self._device.xp, self.walker.points
        arranged = points if queries is None else self.walker.arrange(queries)
        found = Neighbors(
            xp.empty((arranged.n, k), np.int32), xp.empty((arranged.n, k), np.float64)
        )
        surplus = None
        if self._copies is not None and points.n > _FEW_POINTS:
            surplus = rows.reorder(self._device, self._copies.surplus(k), points.originals)
        reducer = pack(
            "Nearest",
            k=k,
            surplus=surplus,
            places=arranged.originals,
            originals=points.originals,
            distances=found.reduced,
            neighbors=found.rows,
        )
        self.walker.search("finding neighbours", reducer, arranged, tagged=surplus is not None)
        return found
