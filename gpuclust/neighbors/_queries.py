"""The two searches: for each query's nearest rows, and for the rows within a radius."""

from types import ModuleType
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from gpuclust.algorithms.search.lists import COPIES, NeighborLists, radius_lists, without_self
from gpuclust.algorithms.search.nearest import nearest
from gpuclust.backend import budget
from gpuclust.backend.cuda.discovery import import_cupy_sparse
from gpuclust.backend.interface import Array
from gpuclust.execution.job import Job
from gpuclust.execution.results import require_host_room, room_for_pairs
from gpuclust.inputs.arrays import read_array, to_host
from gpuclust.inputs.graphs import require_neighbors
from gpuclust.inputs.metrics import Precomputed
from gpuclust.inputs.parameters import InputError, check_choice, check_integer, check_real
from gpuclust.neighbors._base import NeighborsBase

MODES = ("connectivity", "distance")


class KNeighborsMixin(NeighborsBase):
    """Searches for a number of neighbours."""

    n_neighbors: int

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest fitted rows: nearest first, and the lowest row on a tie.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            If precomputed, each query's distances to the fitted rows. None means the fitted rows,
            of which none is then its own neighbour.
        n_neighbors : int, default=None
            None means the estimator's.
        return_distance : bool, default=True

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : int64 array of shape (n_queries, n_neighbors)
        """
        _, distances, rows = self._nearest(self._read_queries(X), n_neighbors, X is None)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit).

        With the `mode` "connectivity" its entries are ones, and with "distance" the distances,
        zeros included. Each row's entries are stored nearest first.
        """
        return self._nearest_graph(self._read_queries(X), n_neighbors, mode, X is None)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.n_neighbors is not None:
            check_integer("n_neighbors", self.n_neighbors, 1)

    def _nearest(
        self, queries: Array | None, n_neighbors: int | None, others_only: bool
    ) -> tuple[Job, Array, Array]:
        k = check_integer(
            "n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors, 1
        )
        n, asked = self.n_samples_fit_, self._fit_X if queries is None else queries
        if k + others_only > n:
            raise InputError(
                f"Expected n_neighbors {'<' if others_only else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n}, n_samples = {len(asked)}. Ask for fewer."
            )
        with self._search(queries, k + others_only) as job:
            if (needed := len(asked) * k * 16 * (1 + others_only)) > budget.SURELY_FREE:
                require_host_room(job.home, needed, "Ask for fewer neighbours or queries at once.")
            distances, rows = job.run(nearest, self._metric, k + others_only)
            if others_only:
                distances, rows = without_self(job.backend, distances, rows)
            if self._metric.is_graph(asked):
                require_neighbors(to_host((distances < np.inf).sum(axis=1)), k, "n_neighbors")
            return job, job.give(distances), job.give(rows)

    def _nearest_graph(
        self, queries: Array | None, n_neighbors: int | None, mode: str, others_only: bool
    ) -> Any:
        check_choice("mode", mode, MODES)
        job, distances, rows = self._nearest(queries, n_neighbors, others_only)
        with job.at_home() as xp:
            bounds = xp.arange(len(rows) + 1) * rows.shape[1]
            lists = NeighborLists(bounds, rows.ravel(), distances.ravel())
            return _as_graph(xp, lists, self.n_samples_fit_, mode)


class RadiusNeighborsMixin(NeighborsBase):
    """Searches within a radius."""

    radius: float

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the fitted rows within a radius of each query, the boundary included.

        A result that cannot fit in memory is refused before it is built.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            If precomputed, each query's distances to the fitted rows. None means the fitted rows,
            of which none is then its own neighbour.
        radius : float or array-like of shape (n_queries,), default=None
            None means the estimator's. An array takes the time and memory of its largest value.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Whether neighbours come nearest first. Otherwise, and on a tie, they come by row.

        Returns
        -------
        distances : array of n_queries objects, each a float64 array
            Only with `return_distance`.
        indices : array of n_queries objects, each an int64 array
        """
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        _, lists = self._within(self._read_queries(X), radius, sort_results, X is None)
        rows = _split(lists.rows, lists.bounds)
        return (_split(lists.distances, lists.bounds), rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as a CSR matrix of shape (n_queries, n_samples_fit).

        With the `mode` "connectivity" its entries are ones, and with "distance" the distances,
        zeros included.
        """
        return self._radius_graph(self._read_queries(X), radius, mode, sort_results, X is None)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.radius is not None:
            check_real("radius", self.radius, zero=True, infinite=True)

    def _within(
        self, queries: Array | None, radius: Any, nearest_first: bool, others_only: bool
    ) -> tuple[Job, NeighborLists]:
        n_queries = self.n_samples_fit_ if queries is None else len(queries)
        radii = _read_radii(self.radius if radius is None else radius, n_queries)
        limits = np.array([self._metric.limit(each) for each in radii])
        # Given distances need not be symmetric.
        symmetric = queries is None and not isinstance(self._metric, Precomputed)
        remedy = "Choose a smaller radius, or pass fewer queries at once."
        with self._search(queries) as job, room_for_pairs(job, remedy, COPIES) as most:
            options = symmetric, others_only, nearest_first
            lists = job.run(radius_lists, self._metric, limits, most, *options)
            return job, NeighborLists(*map(job.give, lists))

    def _radius_graph(
        self, queries: Array | None, radius: Any, mode: str, nearest_first: bool, others_only: bool
    ) -> Any:
        check_choice("mode", mode, MODES)
        job, lists = self._within(queries, radius, nearest_first, others_only)
        with job.at_home() as xp:
            return _as_graph(xp, lists, self.n_samples_fit_, mode)


def _read_radii(radius: Any, n_queries: int) -> list[float]:
    """Return one radius, or one for each query."""
    radii = [radius]
    if hasattr(radius, "__len__"):
        radii = to_host(read_array(radius, "radius")).ravel().tolist()
    if len(radii) not in (1, n_queries):
        raise InputError(
            f"radius must be one number, or one for each of the {n_queries} queries, got "
            f"{len(radii)}."
        )
    return [check_real("radius", each, zero=True, infinite=True) for each in radii]


def _split(values: Array, bounds: Array) -> np.ndarray:
    """Return an array of objects, even if all parts have one length."""
    edges, parts = to_host(bounds).tolist(), np.empty(len(bounds) - 1, object)
    for number in range(len(parts)):
        parts[number] = values[edges[number] : edges[number + 1]]
    return parts


def _as_graph(xp: ModuleType, lists: NeighborLists, n_columns: int, mode: str) -> Any:
    """Return CuPy's CSR matrix on a GPU, and on the host the class that scikit-learn would."""
    size = len(lists.rows)
    if xp is np:
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    elif size < 2**31:
        kind = import_cupy_sparse().csr_matrix
    else:
        raise MemoryError(
            f"The graph has {size:,} entries, more than a sparse matrix of CuPy can hold. Pass "
            "fewer queries at once."
        )
    narrow = np.int32 if size < 2**31 else np.int64
    values = lists.distances if mode == "distance" else xp.ones(size)
    parts = values, lists.rows.astype(narrow), lists.bounds.astype(narrow)
    return kind(parts, shape=(len(lists.bounds) - 1, n_columns))
