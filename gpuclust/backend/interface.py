"""The primitives that every back end implements, and what each must return.

Points
    A C-contiguous float32 or float64 matrix of finite values, in the back end's own memory, with
    fewer than 2**31 rows. No primitive writes to it.
Reduced distance
    What `gpuclust.backend.norms` defines: float64, from coordinate differences, columns left to
    right. Every decision is the one that this number gives, so all back ends agree bit for bit.
Rows
    Row numbers are int32, and -1 means none. Ties go to the lowest row.
"""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeAlias

from gpuclust.backend.gaussians import Anchors, Densities, Moments, Source
from gpuclust.backend.norms import FINITE, Grouped, Magnitudes
from gpuclust.backend.pairs import Form, Merging, Method, Pairs, Partners, Spans, TakeTile

Array: TypeAlias = Any
"""A NumPy array on the CPU back end, a CuPy array on the CUDA one."""


class Neighbors(NamedTuple):
    """For each query, its nearest rows ordered by (reduced distance, row)."""

    rows: Array
    reduced: Array


class ForeignEdges(NamedTuple):
    """For each query, an edge: the int32 row at its far end or -1, its length and its weight."""

    rows: Array
    reduced: Array
    weights: Array


class Doubts(NamedTuple):
    """The mask of labels that choose an edge, their int32 rows in doubt, and each label's bound."""

    choosing: Array
    rows: Array
    bounds: Array


class TreeEdges(NamedTuple):
    """Edges between int32 rows `first < second`. `reduced` is the float64 weight."""

    first: Array
    second: Array
    reduced: Array


class Ordering(NamedTuple):
    """The rows in the order taken; by row, the reduced reachability and the row that gave it."""

    rows: Array
    reach: Array
    predecessors: Array


class Neighborhoods(Protocol):
    """For each indexed point, the points within one limit of it, itself always included.

    The pairs are never stored. An instance may remember what `dense` saw in order to answer
    `link` for the very array that `dense` returned without a second search.
    """

    def dense(self, weights: Array | None, enough: int) -> Array:
        """Return a mask of the points whose neighbours weigh at least `enough` together.

        `weights` are int64, may be zero or negative, and their magnitudes sum to less than 2**62.
        None gives every point the weight 1.
        """

    def link(self, members: Array) -> Array:
        """Propagate labels: join the `members` (a mask) that are neighbours into components.

        A member gets the lowest row of its component. Any other point gets the lowest such
        label among the members in its neighbourhood, or -1.
        """


class Index(Protocol):
    """Points arranged for search. `queries` have the points' dtype and width."""

    @property
    def traversal(self) -> str:
        """How pairs are found: "tree", "product", "difference", "matrix" or one for sparse data."""

    def within(self, limit: float) -> Neighborhoods:
        """Return the neighbourhoods of reduced distance <= `limit`, which may be infinite."""

    def weigh_within(self, queries: Array, limit: float, weights: Array | None, cap: int) -> Array:
        """Return the int64 weight of the points within `limit` of each query, or `cap` if less.

        `weights` are as in `Neighborhoods.dense`. With a negative one, `cap` must be 2**62.
        """

    def lowest_within(self, queries: Array, limit: float, values: Array) -> Array:
        """Return each query's lowest value among the points within `limit`, or -1.

        `values` holds one int32 for each point. Points with a negative value are ignored.
        """

    def nearest(self, queries: Array | None, k: int) -> Neighbors:
        """Return the 1 <= k <= n nearest points. None asks for the points themselves."""

    def improve_partners(
        self, queries: Array, slots: Array, own_slots: Array, sizes: Array, found: Partners
    ) -> None:
        """Enter into `found` the indexed centroids that are cheaper under Ward's cost.

        Queries and points are float64 centroids of the clusters in the int32 `slots` and
        `own_slots`, and `sizes` go by slot. Clusters of sizes a and b cost their reduced distance
        times 2 a b / (a + b). None is its own partner. Points of like size are searched fastest.
        """

    def nearest_foreign(
        self,
        labels: Array,
        rows: Array | None = None,
        core: Array | None = None,
        bounds: Array | None = None,
    ) -> ForeignEdges:
        """Return the cheapest edge from each of the distinct `rows` to a point with another label.

        None asks for all rows, and `labels` are non-negative int32. An edge weighs the greatest of
        its reduced distance and its ends' float64 `core`; edges go by (weight, reduced, row).

        `bounds`, a weight for each label, asks only for each label's cheapest edge, and only if
        that weighs no more. Any other query may then get the row -1 and a lower bound as weight.
        """


class CenterSearch(Protocol):
    """Fixed points, prepared for repeated Euclidean searches among changing centres."""

    def assign(self, centers: Array) -> Array:
        """Return a new int32 array of each point's nearest centre. `centers` are float64."""

    def for_others(self, X: Array) -> "CenterSearch":
        """Prepare other points of the same kind, without sampling them again."""


class Spread(NamedTuple):
    """The extreme magnitudes of a matrix, zeros aside, and the mean of its columns' variances."""

    smallest: float
    largest: float
    variance: float


class Grid(NamedTuple):
    """The limbs of exact sums (see `gpuclust.backend.summation`): the lowest unit, and how many."""

    unit: float
    limbs: int


class GroupSummary(NamedTuple):
    """On the host: rows moved since the last means, summed squared shift, each group's weight."""

    changed: int
    shift: float
    weights: Array


class Means(NamedTuple):
    """float64 centres, and a function that waits for their summary.

    Work queued before the wait overlaps with it. Call it before asking for the next means.
    """

    centers: Array
    summary: Callable[[], GroupSummary]


class GroupSums(Protocol):
    """Exact weighted sums of fixed points in changing groups. At first no point has a group."""

    @property
    def limbs(self) -> Array:
        """int64 of shape (group, limb, column + 1); the last column sums the weights.

        Limbs on one grid may be added in place, which merges the sums of different points.
        """

    def regroup(self, labels: Array) -> None:
        """Move the points whose int32 label changed. `labels` is kept, and must not change."""

    def means(self, previous: Array, unit_length: bool) -> Means:
        """Return the groups' means. One without weight, or direction, stays at `previous`."""


class Band(NamedTuple):
    """Distances from the points `start` to `stop` to each run: float64 of shape (run, point)."""

    start: int
    stop: int
    sums: Array
    least: Array | None
    most: Array | None


class RunDistances(Protocol):
    """Distances among points in a fixed order, reduced over runs of consecutive points.

    Results are within 1e-6 relative of the exact ones, and the same bits on every call.
    """

    @property
    def stride(self) -> int:
        """A new run must start at every multiple of this."""

    def bands(self, bounds: Array, extremes: bool) -> Iterator[Band]:
        """Cover the points with bands that fit the budget. Only `extremes` gives more than sums.

        Run r holds the points from `bounds[r]` to `bounds[r + 1]`, which is a host array. If the
        runs end before the last point, only the points after them are covered.
        """


class Reader(Protocol):
    """Blocks of a host matrix on the device. After each, the next may set out unasked."""

    def read(self, number: int) -> Array:
        """Return a block, C-contiguous. Drop the one before first, or three are held."""

    def rest(self) -> None:
        """Give up the block that is on its way."""

    def close(self) -> None:
        """Give up all memory and threads."""


class Backend(Protocol):
    """One device and its primitives."""

    @property
    def name(self) -> str:
        """The value of `device_`: "cpu" or "cuda:N"."""

    @property
    def xp(self) -> ModuleType:
        """NumPy or CuPy."""

    def asarray(self, array: Any, dtype: Any = None) -> Array:
        """Return a C-contiguous array on this device, copying only where needed."""

    def to_host(self, array: Array) -> Array:
        """Return `array` as a NumPy array."""

    def reader(self, X: Any, dtype: Any, bounds: Any, spare: int) -> Reader:
        """Read the rows between `bounds` as `dtype`. Blocks may stay in `spare` further bytes."""

    def free_bytes(self) -> int:
        """Return how much memory could be allocated now."""

    def scratch_bytes(self) -> int:
        """Return the budget for temporary arrays, taken from free memory."""

    def first_nonfinite_row(self, X: Array, bounds: Magnitudes = FINITE) -> int | None:
        """Return the first row of a float matrix that holds NaN, or a value outside `bounds`."""

    def unit_rows(self, X: Array) -> Array:
        """Return the rows at length 1, in float64. A zero row becomes NaN.

        Each row is divided by its largest magnitude, then by the square root of its sum of
        squares, taken left to right.
        """

    def distances(self, X: Array, Y: Array, p: float) -> Array:
        """Return the float64 matrix of reduced distances, exact. The dtypes may differ."""

    def length_tiles(self, X: Array, Y: Array | None, p: float, form: Form, take: TakeTile) -> None:
        """Hand over the matrix of lengths, within `pairs.TOLERANCE`, in tiles that fit the budget.

        A `Y` of None means `X`, and makes the matrix symmetric to the bit, with a zero diagonal.
        """

    def build_index(self, X: Array, p: float, traversal: str | None = None) -> Index:
        """Index points under the p-norm, choosing the traversal from the data unless given."""

    def grouped_index(self, X: Array, norm: Grouped, traversal: str | None = None) -> Index:
        """Index float64 points under limits on groups of columns, for searches within 0."""

    def matrix_index(self, D: Array) -> Index:
        """Index points known by their square matrix of distances, which count as reduced.

        Row i gives the neighbours of i, and a pair is linked if either entry is within the limit.
        Queries are rows of distances to the n points.
        """

    def renew_foreign(
        self, neighbors: Neighbors, labels: Array, core: Array, edges: ForeignEdges
    ) -> None:
        """Replace each row's edge, if it ends in the row's own label, by its cheapest listed one.

        Edges go as in `Index.nearest_foreign`. Without one, the row is -1 and the weight infinite.
        """

    def find_doubts(self, labels: Array, count: int, edges: ForeignEdges, floors: Array) -> Doubts:
        """Return, in any order, the rows to search before half the labels know their first edge.

        A label's bound is the least weight of an edge with an end in it. A row is in doubt if it
        has no edge as cheap as its floor, and that is within the bound. The labels with no more
        such rows than the lower median choose. All `count` labels are in use.
        """

    def enter_foreign(
        self, rows: Array, found: ForeignEdges, edges: ForeignEdges, floors: Array
    ) -> None:
        """Give the distinct `rows` the edges `found`, if any, and raise floors to those weights."""

    def contract(
        self, labels: Array, choosing: Array, edges: ForeignEdges
    ) -> tuple[Array, TreeEdges]:
        """Join each choosing label along its first edge by (weight, reduced, lower, higher row).

        Return new labels from 0, and in any order the edges that closed no cycle.
        """

    def group_minima(self, values: Array, labels: Array, n_groups: int) -> Array:
        """Return each int32 label's least non-negative float64 or int64, or the type's greatest."""

    def join(self, n: int, first: Array, second: Array) -> Array:
        """Return the lowest node of each of `n` nodes' component under these int32 edges."""

    def number_components(self, roots: Array) -> Array:
        """Turn the labels of `Neighborhoods.link` into int64 numbers from 0, in the same order."""

    def select_rows(self, X: Array, mask: Array) -> tuple[Array, Array]:
        """Return the ascending int64 numbers of the rows in a mask, and a copy of those rows."""

    def run_distances(self, X: Array, order: Array, p: float, form: Form) -> RunDistances:
        """Prepare the points `X[order]` under the p-norm. `order` is int64."""

    def matrix_run_distances(self, D: Array, order: Array) -> RunDistances:
        """Prepare the points `order` of a square matrix, whose row i holds the distances from i."""

    def sum_segments(self, values: Array, members: Array, bounds: Array) -> Array:
        """Return in row s the sum of the float64 rows `values[members[bounds[s]:bounds[s + 1]]]`.

        `members` and `bounds` are host arrays.
        """

    def lengths(self, pairs: Pairs, positions: Array, out: Array) -> None:
        """Write the lengths from the int32 `positions` to all points into the rows of `out`."""

    def fold_runs(self, values: Array, starts: Array, axis: int, greatest: bool) -> Array:
        """Return the sums, in order, or the maxima of runs of a non-negative float64 matrix.

        Run r reaches from the int32 `starts[r]` to `starts[r + 1]` along `axis`.
        """

    def spans(self, pairs: Pairs, starts: Array) -> Spans:
        """Measure each point against its group: a run of positions, as in `fold_runs`."""

    def splinters(self, pairs: Pairs, starts: Array, totals: Array, wanted: Array) -> Array:
        """Return the mask of each `wanted` group's splinter. `totals` are those of `spans`.

        With t points moved and r others left, a point gains (total - s) / r - s / t, where s sums
        its lengths to those moved, in their order. The first point of greatest gain moves: once in
        any case, then while that gain is positive and another point is left.
        """

    def merge_rounds(
        self, pairs: Pairs, method: Method, state: Merging, slots: Array, rounds: int
    ) -> None:
        """Advance `state` by some rounds. The ascending int32 `slots` include all occupied ones.

        `pairs.values` are updated too: a matrix of costs by slot, or the slots' centroids.
        """

    def reachability_order(self, X: Array, p: float | None, core: Array, limit: float) -> Ordering:
        """Take every row in turn, the one of least (reachability, row) first.

        Reachability starts infinite, without a predecessor. A row that is taken offers the others
        the greater of their reduced distance and its `core`; an offer counts if it is lower and at
        most `limit`. A `p` of None makes `X` a matrix of distances.
        """

    def sparse_loops(self) -> Any:
        """Return the `sparse.interface.SparseLoops` on which `sparse.adapter` builds."""

    def center_search(self, X: Array) -> CenterSearch:
        """Prepare points for nearest-centre searches."""

    def spread(self, X: Array, variance: bool) -> Spread:
        """Measure points in one pass. The variance, 0 unless asked for, is right to rounding.

        `X` need not be finite: `largest` is infinite if it is not, and the rest means nothing.
        """

    def group_sums(self, X: Array, weights: Array | None, n_groups: int, grid: Grid) -> GroupSums:
        """Prepare sums of points times float64 `weights`, on a grid that covers those terms."""

    def own_distances(self, X: Array, centers: Array, labels: Array) -> Array:
        """Return the reduced Euclidean distance of each point i to `centers[labels[i]]`."""

    def total(self, values: Array, weights: Array | None) -> float:
        """Return the weighted sum of a float64 vector, in one order on every back end."""

    def posteriors(self, X: Array, densities: Densities) -> tuple[Array, Array]:
        """Return each point's log-likelihood, and the (n, k) responsibilities, in float64."""

    def moments(
        self, X: Array, weights: Array | None, members: Densities | Array, anchors: Anchors
    ) -> Moments:
        """Sum in one pass, and in an order fixed for each device, over bounded tiles.

        `members` gives the responsibilities, or is their (n, k) matrix: then the likelihood is 0.
        """

    def moment_source(self, X: Array, weights: Array | None) -> Source:
        """Prepare repeated `moments` of these points. The result may hold scratch memory."""

    def greedy_seeds(self, X: Array, weights: Array | None, first: int, uniforms: Array) -> Array:
        """Return the rows of greedy k-means++: `first`, then one for each row of `uniforms`.

        A point's potential is its weight times its reduced distance to the nearest seed, rounded
        down to `summation.potential_bits` bits of the largest. Each of up to 32 host numbers in
        [0, 1) draws the row at which the running sum passes that share of all potential, or row 0
        if there is none. The first of the draws that remove the most potential becomes a seed.
        """
