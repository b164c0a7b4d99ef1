"""The reducer that adds up the weights within one radius."""

from typing import NamedTuple

import numpy as np

from gpuclust.backend.cpu.search.traversal import DONE, Node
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


@inlined
def _add_weights(self: Weigh, i: int, start: int, stop: int) -> None:
    total = self.totals[i] + self.weight_before[stop] - self.weight_before[start]
    self.totals[i] = total
    if total >= self.decisive:
        self.radii[i] = DONE
