"""The CPU back end's face: each method hands over to the module that does the work."""

from types import ModuleType
from typing import Any

import numpy as np

from gpuclust.backend.cpu import (
    boruvka,
    centers,
    distance,
    foreign,
    forest,
    groups,
    lengths,
    memory,
    merging,
    mixtures,
    ordering,
    rows,
    runs,
    seeding,
    splinters,
    statistics,
)
from gpuclust.backend.cpu.choice import choose_grouped, choose_traversal
from gpuclust.backend.cpu.index import CpuIndex
from gpuclust.backend.cpu.length_tiles import DifferenceSource, ProductSource, length_tiles
from gpuclust.backend.cpu.reader import CpuReader
from gpuclust.backend.cpu.sparse import CpuSparseLoops
from gpuclust.backend.cpu.tiles import Matrix
from gpuclust.backend.gaussians import Anchors, Densities, Moments, Source
from gpuclust.backend.interface import (
    CenterSearch,
    Doubts,
    ForeignEdges,
    Grid,
    GroupSums,
    Neighbors,
    Ordering,
    Spread,
    TreeEdges,
)
from gpuclust.backend.norms import FINITE, Grouped, Magnitudes
from gpuclust.backend.pairs import Form, Merging, Method, Pairs, Spans, TakeTile


class CpuBackend:
    """The primitives of `gpuclust.backend.interface.Backend` on NumPy arrays."""

    name = "cpu"

    @property
    def xp(self) -> ModuleType:
        return np

    def asarray(self, array: Any, dtype: Any = None) -> np.ndarray:
        return np.asarray(array, dtype, order="C")

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(array)

    def reader(self, X: np.ndarray, dtype: Any, bounds: np.ndarray, spare: int) -> CpuReader:
        return CpuReader(X, dtype, bounds)

    def free_bytes(self) -> int:
        return memory.free_bytes()

    def scratch_bytes(self) -> int:
        return memory.scratch_bytes()

    def first_nonfinite_row(self, X: np.ndarray, bounds: Magnitudes = FINITE) -> int | None:
        return rows.first_nonfinite_row(X, bounds)

    def unit_rows(self, X: np.ndarray) -> np.ndarray:
        return rows.unit_rows(X)

    def distances(self, X: np.ndarray, Y: np.ndarray, p: float) -> np.ndarray:
        return distance.distances(X, Y, p)

    def length_tiles(
        self, X: np.ndarray, Y: np.ndarray | None, p: float, form: Form, take: TakeTile
    ) -> None:
        length_tiles(X, Y, p, form, take)

    def build_index(self, X: np.ndarray, p: float, traversal: str | None = None) -> CpuIndex:
        return CpuIndex(choose_traversal(X, p, traversal))

    def grouped_index(self, X: np.ndarray, norm: Grouped, traversal: str | None = None) -> CpuIndex:
        return CpuIndex(choose_grouped(X, norm, traversal))

    def matrix_index(self, D: np.ndarray) -> CpuIndex:
        return CpuIndex(Matrix(D))

    def renew_foreign(
        self, neighbors: Neighbors, labels: np.ndarray, core: np.ndarray, edges: ForeignEdges
    ) -> None:
        foreign.renew_foreign(neighbors, labels, core, edges)

    def find_doubts(
        self, labels: np.ndarray, count: int, edges: ForeignEdges, floors: np.ndarray
    ) -> Doubts:
        return boruvka.find_doubts(labels, count, edges, floors)

    def enter_foreign(
        self, rows: np.ndarray, found: ForeignEdges, edges: ForeignEdges, floors: np.ndarray
    ) -> None:
        boruvka.enter_foreign(rows, found, edges, floors)

    def contract(
        self, labels: np.ndarray, choosing: np.ndarray, edges: ForeignEdges
    ) -> tuple[np.ndarray, TreeEdges]:
        return boruvka.contract(labels, choosing, edges)

    def group_minima(self, values: np.ndarray, labels: np.ndarray, n_groups: int) -> np.ndarray:
        return forest.group_minima(values, labels, n_groups)

    def join(self, n: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return forest.join(n, first, second)[0]

    def select_rows(self, X: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chosen = np.flatnonzero(mask)
        return chosen, X.take(chosen, axis=0)

    def number_components(self, roots: np.ndarray) -> np.ndarray:
        own = np.flatnonzero(roots == np.arange(len(roots), dtype=np.int32))
        numbers = np.full(len(roots) + 1, -1)  # the extra entry is where the root -1 lands
        numbers[own] = np.arange(len(own))
        return numbers[roots]

    def run_distances(self, X: np.ndarray, order: np.ndarray, p: float, form: Form) -> runs.CpuRuns:
        if p == 2 and X.shape[1] > runs.WIDEST_DIFFERENCES:
            return runs.CpuRuns(ProductSource(X[order], None, form))
        return runs.CpuRuns(DifferenceSource(X[order], None, p, form))

    def matrix_run_distances(self, D: np.ndarray, order: np.ndarray) -> runs.CpuRuns:
        return runs.CpuRuns(runs.MatrixSource(D, order))

    def sum_segments(
        self, values: np.ndarray, members: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        return runs.sum_segments(values, members, bounds)

    def lengths(self, pairs: Pairs, positions: np.ndarray, out: np.ndarray) -> None:
        lengths.lengths(pairs, positions, out)

    def fold_runs(
        self, values: np.ndarray, starts: np.ndarray, axis: int, greatest: bool
    ) -> np.ndarray:
        return lengths.fold_runs(values, starts, axis, greatest)

    def spans(self, pairs: Pairs, starts: np.ndarray) -> Spans:
        return lengths.spans(pairs, starts)

    def splinters(
        self, pairs: Pairs, starts: np.ndarray, totals: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        return splinters.splinters(pairs, starts, totals, wanted)

    def merge_rounds(
        self, pairs: Pairs, method: Method, state: Merging, slots: np.ndarray, rounds: int
    ) -> None:
        merging.merge_rounds(pairs, method, state, slots, rounds)

    def reachability_order(
        self, X: np.ndarray, p: float | None, core: np.ndarray, limit: float
    ) -> Ordering:
        return ordering.reachability_order(X, p, core, limit)

    def sparse_loops(self) -> CpuSparseLoops:
        return CpuSparseLoops()

    def center_search(self, X: np.ndarray) -> CenterSearch:
        return centers.center_search(X)

    def spread(self, X: np.ndarray, variance: bool) -> Spread:
        return statistics.spread(X, variance)

    def group_sums(
        self, X: np.ndarray, weights: np.ndarray | None, n_groups: int, grid: Grid
    ) -> GroupSums:
        return groups.CpuGroupSums(X, weights, n_groups, grid)

    def own_distances(self, X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return statistics.own_distances(X, centers, labels)

    def total(self, values: np.ndarray, weights: np.ndarray | None) -> float:
        return statistics.total(values, weights)

    def posteriors(self, X: np.ndarray, densities: Densities) -> tuple[np.ndarray, np.ndarray]:
        return mixtures.posteriors(X, densities)

    def moments(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        members: Densities | np.ndarray,
        anchors: Anchors,
    ) -> Moments:
        return mixtures.moments(X, weights, members, anchors)

    def moment_source(self, X: np.ndarray, weights: np.ndarray | None) -> Source:
        return lambda densities, anchors: mixtures.moments(X, weights, densities, anchors)

    def greedy_seeds(
        self, X: np.ndarray, weights: np.ndarray | None, first: int, uniforms: np.ndarray
    ) -> np.ndarray:
        return seeding.greedy_seeds(X, weights, first, uniforms)
