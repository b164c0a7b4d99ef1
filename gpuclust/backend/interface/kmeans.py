"""The steps of k-means: nearest centres, exact sums by cluster, and k-means++ seeding."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from gpuclust.backend.interface.device import Array


class CenterSearch(Protocol):
    """Fixed points, prepared for repeated Euclidean searches among changing centres."""

    def assign(self, centers: Array) -> Array:
        """Return a new int32 array of each point's nearest centre. `centers` are float64."""

    def assign_and_measure(self, centers: Array, squares: Array = None) -> tuple[Array, Array]:
        """Return the labels of `assign`, and the points' `own_distances` to those centres.

        The centres' `RunningMeans.squares` may spare a pass over them.
        """

    def for_others(self, X: Array) -> "CenterSearch":
        """Prepare other points of the same kind, without sampling them again."""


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
    """float64 centres, and a function that waits for the device and returns their summary.

    Work queued before the wait overlaps with it. Call it before asking for the next means.
    """

    centers: Array
    summary: Callable[[], GroupSummary]


class RunningMeans(NamedTuple):
    """Centres in any memory layout, and on the host the weight that each has gained."""

    centers: Array
    added: Array
    squares: Array = None
    """The centres' squared lengths, if a back end needs them and found them on the way."""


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


class KMeansPrimitives(Protocol):
    """`backend.kmeans`."""

    def center_search(self, X: Array) -> CenterSearch:
        """Prepare points for nearest-centre searches."""

    def own_distances(self, X: Array, centers: Array, labels: Array) -> Array:
        """Return the reduced Euclidean distance of each point i to `centers[labels[i]]`."""

    def group_sums(self, X: Array, weights: Array | None, n_groups: int, grid: Grid) -> GroupSums:
        """Prepare sums of points times float64 `weights`, on a grid that covers those terms."""

    def running_means(
        self,
        X: Array,
        weights: Array | None,
        labels: Array,
        previous: Array,
        counts: Array,
        grid: Grid,
        overwrite: bool = False,
    ) -> RunningMeans:
        """Add a batch to centres that have seen the weights `counts`, a host array.

        `summation.running_means` defines the new centres. With `overwrite` they may take the
        memory of `previous`.
        """

    def greedy_seeds(self, X: Array, weights: Array | None, first: int, uniforms: Array) -> Array:
        """Return the rows of greedy k-means++: `first`, then one for each row of `uniforms`.

        A point's potential is its weight times its reduced distance to the nearest seed, rounded
        down to `summation.potential_bits` bits of the largest. Each of up to 32 host numbers in
        [0, 1) draws the row at which the running sum passes that share of all potential, or row 0
        if there is none. The first of the draws that remove the most potential becomes a seed.
        """
