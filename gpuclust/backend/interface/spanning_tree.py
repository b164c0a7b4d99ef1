"""The steps of Borůvka's method, and connected components. `labels` name the components."""

from typing import NamedTuple, Protocol

from gpuclust.backend.interface.device import Array
from gpuclust.backend.interface.search import Index, Neighbors


class OutgoingEdges(NamedTuple):
    """For each row, an edge to another component: its int32 far end or -1, distance and weight."""

    rows: Array
    reduced: Array
    weights: Array


class RoundPlan(NamedTuple):
    """Which components choose an edge in this Borůvka round, and which rows are searched first."""

    choosing: Array
    """The mask of the components that pick their cheapest outgoing edge in this round."""
    rows: Array
    """Their int32 rows that must be searched again first, in any order."""
    bounds: Array
    """For each component, the least weight of a known edge with an end in it."""


class TreeEdges(NamedTuple):
    """Edges between int32 rows `first < second`. `reduced` is the float64 weight."""

    first: Array
    second: Array
    reduced: Array


class SpanningTreePrimitives(Protocol):
    """`backend.spanning_tree`.

    An edge weighs the greatest of its reduced distance and its ends' float64 `core` distances. A
    row's edges are ordered by (weight, reduced distance, far end). A row's floor is a weight below
    which it has no edge that is not known yet.
    """

    def outgoing_edges(
        self,
        index: Index,
        labels: Array,
        rows: Array | None = None,
        core: Array | None = None,
        bounds: Array | None = None,
    ) -> OutgoingEdges:
        """Return the first edge from each of the distinct `rows` to a point with another label.

        None asks for all rows, and `labels` are non-negative int32.

        `bounds`, a weight for each label, asks only for each label's cheapest edge, and only if
        that weighs no more. Any other query may then get the row -1 and a lower bound as weight.
        """

    def renew_edges(
        self, neighbors: Neighbors, labels: Array, core: Array, edges: OutgoingEdges
    ) -> None:
        """Replace each edge that now ends in its own component by the row's first listed one.

        If all its `neighbors` share its label, the far end is -1 and the weight infinite.
        """

    def plan_round(
        self, labels: Array, count: int, edges: OutgoingEdges, floors: Array
    ) -> RoundPlan:
        """Choose the half of the `count` components that need the fewest searches.

        A row needs a search if it has no edge as cheap as its floor, and the floor is within its
        component's bound. Components with no more such rows than the lower median choose.
        """

    def record_edges(
        self, rows: Array, found: OutgoingEdges, edges: OutgoingEdges, floors: Array
    ) -> None:
        """Give the distinct `rows` the edges `found`, if any, and raise floors to those weights."""

    def contract(
        self, labels: Array, choosing: Array, edges: OutgoingEdges
    ) -> tuple[Array, TreeEdges]:
        """Join each choosing component along its first edge by (weight, reduced, low, high row).

        Return new labels from 0, and in any order the edges that closed no cycle.
        """

    def group_minima(self, values: Array, labels: Array, n_groups: int) -> Array:
        """Return each int32 label's least non-negative float64 or int64, or the type's greatest."""

    def connected_components(self, n: int, first: Array, second: Array) -> Array:
        """Return the lowest node of each of `n` nodes' component under these int32 edges."""
