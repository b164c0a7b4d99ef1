"""Checks a sparse matrix of distances for the methods that need more than one radius."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from gpuclust.backend.interface import Backend
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.parameters import InputError, RowError
from gpuclust.inputs.points import to_device
from gpuclust.inputs.sparse import read_sparse

_NO_ROWS = np.empty(0, np.int64)


def undirected_graph(backend: Backend, D: SparseRows) -> SparseRows:
    """Return `D` with a zero diagonal and each pair in both its rows, at its lesser distance."""
    return to_device(backend, read_sparse(_undirected(to_host(D).tocoo()), "X"), D.dtype)


def spanning_graph(backend: Backend, D: SparseRows, min_samples: int) -> SparseRows:
    """Return `undirected_graph`, if each row then has `min_samples` entries and a path to all."""
    graph = _undirected(to_host(D).tocoo())
    require_neighbors(np.diff(graph.indptr), min_samples, "min_samples")
    count = connected_components(graph, directed=False, return_labels=False)
    if count > 1:
        raise InputError(
            f"The sparse matrix of distances has {count} connected components, and no tree spans "
            "them. Store more neighbours for each row, or cluster each component by itself."
        )
    return to_device(backend, read_sparse(graph, "X"), D.dtype)


def bridged_graph(backend: Backend, D: SparseRows, min_samples: int) -> SparseRows:
    """Return any `D` as `spanning_graph` would, with infinite edges between its components.

    A row with fewer than `min_samples` entries is in a sparse region, unless the graph was cut too
    short: every row lacks entries, or all store equally many, as lists of nearest neighbours do.
    """
    stored = to_host(D).tocoo()
    components = connected_components(stored, directed=False)[1]
    graph = _undirected(stored, np.sort(np.unique(components, return_index=True)[1])[1:])
    counts = np.add.reduceat(np.isfinite(graph.data), graph.indptr[:-1])
    if counts.max() < min_samples or np.ptp(np.bincount(stored.row, minlength=len(D))) == 0:
        require_neighbors(counts, min_samples, "min_samples")
    return to_device(backend, read_sparse(graph, "X"), D.dtype)


def _undirected(stored: coo_array, bridges: np.ndarray = _NO_ROWS) -> csr_array:
    """Complete a COO matrix. The rows in `bridges` get an infinite edge to row 0."""
    n, first, second = stored.shape[0], stored.row.astype(np.int64), stored.col.astype(np.int64)
    own = np.arange(n) * (n + 1)
    places = np.concatenate([first * n + second, second * n + first, bridges, bridges * n, own])
    values = np.concatenate([stored.data, stored.data, [np.inf] * 2 * len(bridges), np.zeros(n)])
    order = np.lexsort([values, places])
    places, least = np.unique(places[order], return_index=True)
    bounds = places.searchsorted(np.arange(n + 1) * n)
    return csr_array((values[order[least]], places % n, bounds), shape=(n, n))


def require_neighbors(counts: np.ndarray, needed: int, name: str) -> None:
    """Refuse a graph with a row that has fewer than `needed` neighbours."""
    row = int(counts.argmin())
    if counts[row] < needed:
        raise RowError(
            f"Row {{row}} of the sparse matrix of distances has {counts[row]} neighbours, fewer "
            f"than {name}={needed}. Store more neighbours for each row, or lower {name}.",
            row,
        )
