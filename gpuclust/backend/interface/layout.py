"""The fuzzy graph of UMAP, and the forces that lay it out (McInnes et al., arXiv:1802.03426).

All back ends agree bit for bit. So these primitives use only the operations that IEEE 754 rounds
correctly, in the order of `reference/layout.py`, which builds its exponentials and powers of them.
"""

from typing import NamedTuple, Protocol

from gpuclust.backend.interface.device import Array

NEWTON_STEPS = 64
NEWTON_TOLERANCE = 1e-5
STEEPEST_DECAY = 1000.0
"""A row's memberships fall by at most this many powers of e over its mean distance."""
NEGLIGIBLE_DECAY = 40.0
"""A membership that has fallen by more powers of e is 0."""

EDGES_PER_EPOCH = 8
GROUP = 16
"""So many consecutive rows are repelled by as many consecutive rows, which one load fetches."""
SOFTENING = 0.01
"""Added to squared distances, which bounds the forces."""


class Graph(NamedTuple):
    """A weighted graph in CSR form: int64 offsets, ascending int32 columns, float32 weights."""

    offsets: Array
    columns: Array
    weights: Array


class Forces(NamedTuple):
    """Rows at the squared distance s are alike by 1 / (1 + s^b).

    An edge pulls up the logarithm of that, and each of `negatives` random rows pushes down its
    complement's, with the weight `repulsion` / (1 + `fading` s^b). A row keeps the share `momentum`
    of its velocity.
    """

    b: float
    repulsion: float
    fading: float
    negatives: int
    momentum: float


class LayoutPrimitives(Protocol):
    """`backend.layout`."""

    def memberships(self, distances: Array, connectivity: float, total: float) -> Array:
        """Return exp(-max(distance - rho, 0) / sigma), in float32, for ascending float64 rows.

        A row's rho is its positive distance of the rank `connectivity`, interpolated. Its sigma
        makes the row sum to `total`, within `STEEPEST_DECAY`. An infinite distance gives 0.
        """

    def draw_edges(self, graph: Graph, draws: int, seed: int) -> Array:
        """Return (draws, n) int32 neighbours, evenly spaced along each row's summed weights.

        So a neighbour appears in proportion to its weight. A row without edges gets itself.
        """

    def descend(
        self, places: Array, edges: Array, forces: Forces, rates: Array, seed: int
    ) -> Array:
        """Return (n_components, n) float32 places after one epoch for each of the host's `rates`.

        In an epoch every row reads the places of the last, and writes only its own. It is pulled
        by `EDGES_PER_EPOCH` of its `edges`, whose number of draws is a multiple of that. A hash of
        the seed, the epoch and its group of rows chooses the rows that repel it.
        """
