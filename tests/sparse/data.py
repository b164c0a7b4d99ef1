"""Sparse inputs, and a stand-in for CuPy's CSR matrix."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from gpuclust.backend.reference import arrays
from gpuclust.backend.sparse.rows import compressed


def documents(n=70, width=90, empty=(), signed=False, seed=0):
    """Rows on three topics, with a duplicate, a long row and many pairs that share no column."""
    rng = np.random.default_rng(seed)
    X = np.zeros((n, width))
    for row in X:
        topic = rng.integers(3) * (width // 3)
        row[topic + rng.integers(8, size=5)] = rng.uniform(0.5, 1.5, 5)
        row[rng.integers(width)] = rng.uniform(-1 if signed else 0.1, 1)
    X[5] = rng.uniform(0.01, 0.1, width)
    X[9] = X[2]
    X[list(empty)] = 0
    return sparse.csr_array(X)


def host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def device_csr(xp):
    """Return a class with what gpuclust reads of `cupyx.scipy.sparse.csr_matrix`."""

    class Csr:
        format, has_canonical_format = "csr", True

        def __init__(self, parts, shape):
            self.data, self.indices, self.indptr = map(xp.asarray, parts)
            self.shape, self.dtype = shape, self.data.dtype

        def tocsr(self):
            return self

        def get(self):
            parts = self.data.get(), self.indices.get(), self.indptr.get()
            return sparse.csr_matrix(parts, shape=self.shape)

    return Csr


def hard(name):
    X = documents(empty=(3, 40), signed=True).toarray()
    if name == "units":  # rows that share no column are all but tied
        X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)
    if name == "offset":  # the estimate has no correct digit
        X[:, 7] += 1e12
    if name == "tiny":  # products underflow in float32
        X *= 10.0 ** -(np.arange(len(X))[:, None] % 4 * 14)
    if name == "overflow":
        X[::2, 7] = 1e200
    return np.round(X) if name == "ties" else X


def rows(X):
    """Return a dense matrix as sparse rows on the host."""
    return compressed(np, X)


def unit_rows(X):
    """Return sparse rows as they are compared under the cosine."""
    return arrays.unit_rows(rows(X))


def graph(n=70):
    """Return the distances within a radius: many are equal, and some rows have none."""
    X = np.random.default_rng(0).integers(0, 30, (n, 2)) + np.arange(n)[:, None] % 2 / 2
    D = cdist(X, X, "cityblock")
    return rows(np.where(D <= 5, D, 0))
