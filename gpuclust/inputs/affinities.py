"""Checks a caller's matrix of edge weights, in which more means closer and 0 means no edge."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.parameters import InputError, RowError

Affinities: TypeAlias = np.ndarray | csr_array


def checked_affinities(matrix: Array, name: str = "X") -> Affinities:
    """Return a result of `read_matrix` as float64 weights on the host. They may be shared."""
    if isinstance(matrix, SparseRows):
        weights = csr_array(to_host(matrix.but(dtype=np.dtype(np.float64))))
        values = weights.data
    else:
        weights = values = to_host(matrix).astype(np.float64, copy=False)
    if values.size and not 0 <= values.min() <= values.max() < np.inf:
        place = int((~(values >= 0) | (values == np.inf)).argmax())
        value, row = values.flat[place], place // values.shape[-1]
        if isinstance(weights, csr_array):
            row = int(weights.indptr.searchsorted(place, "right")) - 1
        cause = "Negative values in data passed as" if value < 0 else "NaN or infinity in"
        raise RowError(
            f"{cause} affinities: {name} has {value:g} in row {{row}}. The weight of an edge must "
            "be finite and at least 0. Set such entries to 0, which means no edge.",
            row,
        )
    return weights


def undirected(weights: Affinities) -> Affinities:
    """Return a new matrix with the mean of the two directions of each edge, and no stored zeros."""
    if weights.shape[0] != weights.shape[1]:
        raise InputError(
            f"Precomputed affinities must be a square matrix, got {weights.shape}. For rows of "
            "coordinates, pass affinity='nearest_neighbors'."
        )
    halves = weights * 0.5  # first, so that no sum overflows
    return halves + halves.T
