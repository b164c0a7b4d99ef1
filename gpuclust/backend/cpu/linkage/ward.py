"""The search for each cluster's nearest partners under Ward's cost.

The cost is the squared distance of two centroids times `jit.formulas.ward_weight`. Once clusters
are few, `merging` scans them all instead.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.cpu.search.traversal import Node, Traversal
from gpuclust.backend.interface.linkage import Partners
from gpuclust.jit.compiler import inlined
from gpuclust.jit.formulas import precedes, ward_weight


@inlined
def _radius(cost: Any, size: Any, smallest: float) -> Any:
    """Bound the reduced distance of partners within this cost, with slack for rounding."""
    return cost / ward_weight(size, smallest) * (1 + 2.0**-48) + 2.0**-1020


class WardPartners(NamedTuple):
    """Inserts partners into each query's sorted row of `costs` and `slots`."""

    radii: np.ndarray
    sure: float
    smallest: float
    sizes: np.ndarray
    query_slots: np.ndarray
    point_slots: np.ndarray
    slots: np.ndarray
    costs: np.ndarray

    def visit(self, i: int, j: int, reduced: float) -> None:
        own, slot, costs, slots = self.query_slots[i], self.point_slots[j], self.costs, self.slots
        cost = reduced * ward_weight(self.sizes[own], self.sizes[slot])
        at = last = costs.shape[1] - 1
        if slot != own and precedes(cost, slot, costs[i, at], slots[i, at]):
            while at > 0 and precedes(cost, slot, costs[i, at - 1], slots[i, at - 1]):
                costs[i, at], slots[i, at] = costs[i, at - 1], slots[i, at - 1]
                at -= 1
            costs[i, at], slots[i, at] = cost, slot
            self.radii[i] = _radius(costs[i, last], self.sizes[own], self.smallest)

    def settles_node(self, i: int, node: Node) -> bool:
        return False

    def settles_tile(self, queries: np.ndarray, points: np.ndarray) -> bool:
        return False


def ward_partners(
    index: Traversal,
    queries: np.ndarray,
    query_slots: np.ndarray,
    point_slots: np.ndarray,
    sizes: np.ndarray,
    found: Partners,
) -> None:
    """See `LinkagePrimitives.ward_partners`."""
    smallest = float(sizes[point_slots].min())
    radii = _radius(found.costs[:, -1], sizes[query_slots], smallest)
    by_position = point_slots[index.order]
    reducer = WardPartners(radii, -np.inf, smallest, sizes, query_slots, by_position, *found)
    index.search("finding partners", reducer, queries)
