"""The reducer that adds up the weights within one radius."""

from typing import NamedTuple

import numpy as np

from gpuclust.backend.cpu.search.traversal import DONE, Node, Traversal
from gpuclust.jit.compiler import inlined


class Weigh(NamedTuple):
    """Sums the weights in each neighbourhood, until the sum reaches `decisive`."""

    radii: np.ndarray
    sure: float
    weight_before: np.ndarray
    decisive: int
    totals: np.ndarray

    def visit(self, i: int, j: int, reduced: float) -> None:
        _add_weights(self, i, j, j + 1)

    def settles_node(self, i: int, node: Node) -> bool:
        if node.inside:
            _add_weights(self, i, node.start, node.stop)
        return node.inside

    def settles_tile(self, queries: np.ndarray, points: np.ndarray) -> bool:
        return False


def start_weigh(
    traversal: Traversal, n_queries: int, limit: float, weights: np.ndarray | None, decisive: int
) -> Weigh:
    """Return the reducer for sums of `weights`, or else counts, within `limit`."""
    weight_before = np.arange(len(traversal.order) + 1, dtype=np.int64)
    if weights is not None:
        np.cumsum(weights[traversal.order], out=weight_before[1:])
    radii, totals = np.full(n_queries, limit), np.zeros(n_queries, np.int64)
    return Weigh(radii, limit, weight_before, decisive, totals)


@inlined
def _add_weights(self: Weigh, i: int, start: int, stop: int) -> None:
    total = self.totals[i] + self.weight_before[stop] - self.weight_before[start]
    self.totals[i] = total
    if total >= self.decisive:
        self.radii[i] = DONE
