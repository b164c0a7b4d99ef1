"""The primitives of `gpuclust.backend.interface` on one GPU."""

import warnings
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust.backend.batches import length_batches
from gpuclust.backend.cuda import (
    boruvka,
    foreign,
    frame,
    groups,
    lengths,
    merging,
    mixtures,
    ordering,
    rows,
    runs,
    seeding,
    selftest,
    statistics,
    tree,
)
from gpuclust.backend.cuda.centers import CudaCenterSearch
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.index import CudaIndex
from gpuclust.backend.cuda.neighborhoods import number_components, select_rows
from gpuclust.backend.cuda.product import ProductTiles
from gpuclust.backend.cuda.reader import CudaReader
from gpuclust.backend.cuda.sparse import CudaSparseLoops
from gpuclust.backend.cuda.tiles import TILE, DifferenceTiles, Matrix
from gpuclust.backend.cuda.traversal import sample_rows
from gpuclust.backend.gaussians import Anchors, Densities, Moments, Source
from gpuclust.backend.interface import (
    Array,
    Doubts,
    ForeignEdges,
    Grid,
    GroupSums,
    Neighbors,
    Ordering,
    Spread,
    TreeEdges,
)
from gpuclust.backend.norms import FINITE, Grouped, Magnitudes, Norm
from gpuclust.backend.pairs import Form, Merging, Method, Pairs, Spans, TakeTile, lengths_of

# Up to this many points, all pairs take less time than sorting them into a tree.
_FEW_POINTS = 4096
# Past these widths tensor cores beat the tree, and beat differences among a few centres.
_WIDEST_EUCLIDEAN_TREE = 8
_WIDEST_EUCLIDEAN_TREE_OF_MANY = 12
_MANY_POINTS = 500_000
_WIDEST_DIFFERENCE_CENTERS = 4
# CuPy stages a whole upload in pinned host memory, with one thread, and then keeps that memory.
_LARGE_UPLOAD = 64 << 20


class CudaBackend:
    """See `gpuclust.backend.interface.Backend`."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.name = f"cuda:{device.ordinal}"
        self.xp = device.xp

    def asarray(self, array: Any, dtype: Any = None) -> Array:
        if isinstance(array, np.ndarray) and array.ndim == 2 and array.nbytes >= _LARGE_UPLOAD:
            whole = np.array([0, len(array)])
            with closing(self.reader(array, dtype or array.dtype, whole, 0)) as reader:
                return reader.read(0)
        return self.xp.asarray(array, dtype=dtype, order="C")

    def to_host(self, array: Array) -> Array:
        return array.get()

    def reader(self, X: Any, dtype: Any, bounds: Any, spare: int) -> CudaReader:
        return CudaReader(self.device, X, dtype, bounds, spare)

    def free_bytes(self) -> int:
        return self.device.free_bytes()

    def scratch_bytes(self) -> int:
        return self.device.scratch_bytes()

    @cached_property
    def tensor_cores_usable(self) -> bool:
        """Whether this card passes the self-test, which runs on first use."""
        error = selftest.accumulation_error(self.device)
        if error > 1:
            warnings.warn(
                f"The tensor cores of {self.name} failed the self-test, with {error:.3g} times the "
                "allowed error. Results stay exact, but come from the slower difference kernel.",
                RuntimeWarning,
                stacklevel=2,
            )
        return error <= 1

    def first_nonfinite_row(self, X: Array, bounds: Magnitudes = FINITE) -> int | None:
        return rows.first_nonfinite_row(self.device, X, bounds)

    def unit_rows(self, X: Array) -> Array:
        return rows.unit_rows(self.device, X)

    def distances(self, X: Array, Y: Array, p: float) -> Array:
        return rows.distances(self.device, X, Y, p)

    def length_tiles(self, X: Array, Y: Array | None, p: float, form: Form, take: TakeTile) -> None:
        def measure(some: Array, others: Array) -> Array:
            return lengths_of(self.xp, self.distances(some, others, p), p, form)

        length_batches(self, measure, X, Y, X.shape[1], take)

    def build_index(self, X: Array, p: float, traversal: str | None = None) -> CudaIndex:
        """`traversal` overrides the choice, where that traversal can hold the data at all."""
        n, width = X.shape
        widest = _WIDEST_EUCLIDEAN_TREE_OF_MANY if n > _MANY_POINTS else _WIDEST_EUCLIDEAN_TREE
        wide = n > TILE and width > widest
        if p == 2 and (traversal == "product" or (traversal is None and wide)):
            fitted = self._frame(X, insist=traversal is not None)
            if fitted is not None:
                return CudaIndex(ProductTiles(self.device, X, fitted), X)
        return self._difference_index(X, p, traversal)

    def grouped_index(self, X: Array, norm: Grouped, traversal: str | None = None) -> CudaIndex:
        return self._difference_index(X, norm, traversal)

    def _difference_index(self, X: Array, norm: Norm, traversal: str | None) -> CudaIndex:
        """Choose between the two traversals that take any norm."""
        many = traversal is None and len(X) > _FEW_POINTS
        if X.shape[1] <= tree.WIDTHS[-1] and (traversal == "tree" or many):
            return CudaIndex(tree.Tree(self.device, X, norm), X)
        return CudaIndex(DifferenceTiles(self.device, X, norm), X)

    def matrix_index(self, D: Array) -> CudaIndex:
        return CudaIndex(Matrix(self.device, D), None)

    def renew_foreign(
        self, neighbors: Neighbors, labels: Array, core: Array, edges: ForeignEdges
    ) -> None:
        foreign.renew_foreign(self.device, neighbors, labels, core, edges)

    def find_doubts(self, labels: Array, count: int, edges: ForeignEdges, floors: Array) -> Doubts:
        return boruvka.find_doubts(self.device, labels, count, edges, floors)

    def enter_foreign(
        self, rows: Array, found: ForeignEdges, edges: ForeignEdges, floors: Array
    ) -> None:
        boruvka.enter_foreign(self.device, rows, found, edges, floors)

    def contract(
        self, labels: Array, choosing: Array, edges: ForeignEdges
    ) -> tuple[Array, TreeEdges]:
        return boruvka.contract(self.device, labels, choosing, edges)

    def group_minima(self, values: Array, labels: Array, n_groups: int) -> Array:
        return foreign.group_minima(self.device, values, labels, n_groups)

    def join(self, n: int, first: Array, second: Array) -> Array:
        return foreign.join(self.device, n, first, second)

    def number_components(self, roots: Array) -> Array:
        return number_components(self.device, roots)

    def select_rows(self, X: Array, mask: Array) -> tuple[Array, Array]:
        return select_rows(self.device, X, mask)

    def run_distances(self, X: Array, order: Array, p: float, form: Form) -> runs.CudaRuns:
        device, X = self.device, X.take(order, axis=0)
        wide = p == 2 and len(X) > TILE and X.shape[1] > runs.WIDEST_DIFFERENCES
        fitted = self._frame(X, insist=False) if wide else None
        if fitted is None:
            return runs.CudaRuns(device, runs.DifferenceSource(device, X, p, form))
        return runs.CudaRuns(device, runs.ProductSource(device, X, form, fitted))

    def matrix_run_distances(self, D: Array, order: Array) -> runs.CudaRuns:
        return runs.CudaRuns(self.device, runs.MatrixSource(self.device, D, order))

    def sum_segments(self, values: Array, members: Array, bounds: Array) -> Array:
        return runs.sum_segments(self.device, values, members, bounds)

    def lengths(self, pairs: Pairs, positions: Array, out: Array) -> None:
        lengths.lengths(self.device, pairs, positions, out)

    def fold_runs(self, values: Array, starts: Array, axis: int, greatest: bool) -> Array:
        return lengths.fold_runs(self.device, values, starts, axis, greatest)

    def spans(self, pairs: Pairs, starts: Array) -> Spans:
        return lengths.spans(self.device, pairs, starts)

    def splinters(self, pairs: Pairs, starts: Array, totals: Array, wanted: Array) -> Array:
        return lengths.splinters(self.device, pairs, starts, totals, wanted)

    def merge_rounds(
        self, pairs: Pairs, method: Method, state: Merging, slots: Array, rounds: int
    ) -> None:
        merging.merge_rounds(self.device, pairs, method, state, slots, rounds)

    def reachability_order(self, X: Array, p: float | None, core: Array, limit: float) -> Ordering:
        return ordering.reachability_order(self.device, X, p, core, limit)

    def sparse_loops(self) -> CudaSparseLoops:
        return CudaSparseLoops(self.device)

    def center_search(self, X: Array) -> CudaCenterSearch:
        wide = X.shape[1] > _WIDEST_DIFFERENCE_CENTERS
        return CudaCenterSearch(self.device, X, self._frame(X, insist=False) if wide else None)

    def _frame(self, X: Array, insist: bool) -> frame.Frame | None:
        """Return the fp16 frame of the points, or None if tensor cores would not help."""
        sample = sample_rows(X, frame.SAMPLE_ROWS)
        fitted = frame.fit_frame(sample)
        helps = fitted is not None and (insist or frame.resolves(fitted, sample))
        return fitted if helps and self.tensor_cores_usable else None

    def spread(self, X: Array, variance: bool) -> Spread:
        return statistics.spread(self.device, X, variance)

    def group_sums(self, X: Array, weights: Array | None, n_groups: int, grid: Grid) -> GroupSums:
        return groups.CudaGroupSums(self.device, X, weights, n_groups, grid)

    def own_distances(self, X: Array, centers: Array, labels: Array) -> Array:
        return statistics.own_distances(self.device, X, centers, labels)

    def total(self, values: Array, weights: Array | None) -> float:
        return statistics.total(self.device, values, weights)

    def posteriors(self, X: Array, densities: Densities) -> tuple[Array, Array]:
        return mixtures.posteriors(self.device, X, densities)

    def moments(
        self, X: Array, weights: Array | None, members: Densities | Array, anchors: Anchors
    ) -> Moments:
        return mixtures.CudaMoments(self.device, X, weights)(members, anchors)

    def moment_source(self, X: Array, weights: Array | None) -> Source:
        return mixtures.CudaMoments(self.device, X, weights)

    def greedy_seeds(self, X: Array, weights: Array | None, first: int, uniforms: Array) -> Array:
        return seeding.greedy_seeds(self.device, X, weights, first, uniforms)
