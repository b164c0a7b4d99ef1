"""The three steps of the Leiden method on a graph with whole-number weights.

Vertices move in sweeps. A hash deals the vertices of a sweep to `SUB_ROUNDS` sub-rounds, and those
of one sub-round all choose from the same state and then move at once. Sums of whole numbers do not
depend on their order, so any number of threads gives the same result.
"""

from typing import NamedTuple, Protocol

from gpuclust.backend.interface.device import Array

SUB_ROUNDS = 8
"""More would make fewer neighbours move at once, and leave less work to share among threads."""


class Graph(NamedTuple):
    """An undirected graph as compressed rows: each edge is in the rows of both its ends.

    A row lists a neighbour once, in any order. Self-loops count in `degrees` and are not listed.
    """

    offsets: Array
    """The n + 1 int64 bounds of the rows."""
    targets: Array
    """The int32 far end of each entry."""
    weights: Array
    """The positive int64 weight of each entry."""
    degrees: Array
    """Each vertex's int64 sum of weights. All together stay below 2**63."""


def sub_round(vertex: Array, seed: int) -> Array:
    """Return the sub-round of int64 vertices in the sweep with this `seed`, below 2**32."""
    mixed = (vertex + (seed * 0x61C88647 & 0xFFFFFFFF)) & 0xFFFFFFFF
    mixed = (mixed ^ mixed >> 16) * 0x21F0AAAD & 0xFFFFFFFF
    mixed = (mixed ^ mixed >> 15) * 0x735A2D97 & 0xFFFFFFFF
    return mixed * SUB_ROUNDS >> 32


class CommunityPrimitives(Protocol):
    """`backend.community`. Labels are int32, and a graph has n < 2**30 vertices.

    The gain of a vertex in a community is `weight - penalty * (degree * total)` in float64, where
    `weight` sums its edges into the community and `total` the degrees of the other members. With
    the resolution over the sum of all degrees as `penalty`, that is proportional to modularity. A
    vertex stays unless it gains more elsewhere, and takes the lowest of equally good labels.
    """

    def move_vertices(
        self, graph: Graph, labels: Array, penalty: float, seed: int, sweeps: int
    ) -> Array:
        """Return the labels, below 2n, after vertices have moved between these communities.

        `labels` are below n. Vertex v chooses among its neighbours' communities and the community
        n + v, which lets it leave to be alone. Sweep s has the seed `seed + s`. The first takes all
        vertices, and each later one those that were disturbed in or after their last sub-round. A
        move disturbs the vertex itself and its neighbours outside the community that it joins.
        """

    def refine(self, graph: Graph, labels: Array, penalty: float, seed: int) -> Array:
        """Split communities into connected parts, and return the founder of each vertex's part.

        Every vertex founds a part. In one sweep, each that is still alone chooses among the parts
        of its neighbours with the same label. It stays if the founder of that part has chosen to
        leave in the same sub-round, but of two that choose each other the higher joins the lower.
        """

    def aggregate(self, graph: Graph, groups: Array, count: int) -> Graph:
        """Return the graph whose vertices are the `count` groups, with the sums of the weights."""
