"""Points arranged for search, their nearest neighbours and their pairs within a limit."""

from typing import NamedTuple, Protocol

from gpuclust.backend.interface.device import Array
from gpuclust.backend.norms import Custom, Norm


class Index(Protocol):
    """Points as the back end that built it holds them. Queries have their dtype and width."""

    @property
    def name(self) -> str:
        """Its traversal, such as "tree", "product", "difference" or "matrix"."""


class Neighbors(NamedTuple):
    """For each query, its nearest rows ordered by (reduced distance, row)."""

    rows: Array
    reduced: Array


class Pairs(NamedTuple):
    """For each pair, the int32 rows of its two ends and their reduced distance."""

    first: Array
    second: Array
    reduced: Array


class SearchPrimitives(Protocol):
    """`backend.search`."""

    def build_index(self, X: Array, norm: Norm | Custom, traversal: str | None = None) -> Index:
        """Index points, choosing the traversal from the data unless it is given.

        Under a `Grouped` norm the points are float64, and only searches within 0 have a meaning.
        """

    def matrix_index(self, D: Array) -> Index:
        """Index points known by their square matrix of distances, which count as reduced.

        Row i gives the neighbours of i, and a pair is linked if either entry is within the limit.
        Queries are rows of distances to the n points. A sparse `D` is a graph: a pair that it
        does not store is within no limit.
        """

    def nearest(self, index: Index, queries: Array | None, k: int) -> Neighbors:
        """Return the 1 <= k <= n nearest points. None asks for the points themselves.

        In a graph a list may run out. It then goes on at infinity: with the point itself, so that
        it is safe to follow, or for other queries with row -1.
        """

    def nearest_in_cells(self, X: Array, probes: Array, k: int) -> Neighbors:
        """Return each dense point's k nearest under the Euclidean norm, among those that it meets.

        A row of the int32 `probes` holds distinct cells, and the point is a member of the first.
        Two points meet if either probes the other's cell. A list may end in rows -1 at infinity.
        """

    def nearest_linked(self, X: Array, known: Neighbors, links: Array, order: Array) -> Neighbors:
        """Like `nearest_in_cells`, among a point's full `known` list and those within two links.

        Point i links to the rows `links[i]`, which may repeat. `order` lists all rows such that
        near ones follow each other, and affects only speed. Both are int32.
        """

    def pairs_within(
        self, index: Index, queries: Array | None, limit: float, capacity: int
    ) -> Pairs | None:
        """List each query and point within the reduced `limit`, in any order.

        None asks for the pairs among the points, each once and with `first < second`. A matrix of
        distances must then be symmetric. The result is None if there are more than `capacity`.
        """
