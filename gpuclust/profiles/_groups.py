"""The rows of each cluster: their sums, their extremes and a sample of them."""

from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.inputs.incomplete import is_noise

SAMPLED_ROWS = 50_000
"""Terms and typical rows come from a sample of about this size."""
_FEWEST_SAMPLED = 20
_BLOCK_ROWS = 4096


class Groups:
    """The clusters of a labelling, numbered from the largest down, and then the kinds of noise.

    Attributes
    ----------
    labels, sizes, is_noise : arrays with a value for each group
    codes : the group of each row
    """

    def __init__(self, labels: np.ndarray) -> None:
        if labels.dtype.kind == "i" and int(labels.max()) - int(labels.min()) <= len(labels):
            distinct = np.arange(int(labels.min()), int(labels.max()) + 1)
            codes = labels - distinct[0]  # spares the sort
        else:
            distinct, codes = np.unique(labels, return_inverse=True)
        sizes = np.bincount(codes)
        noise = is_noise(distinct) if distinct.dtype.kind in "if" else np.zeros(len(sizes), bool)
        ranks = np.lexsort((-sizes, noise, sizes == 0))
        order = ranks[: np.count_nonzero(sizes)]
        self.labels, self.sizes, self.is_noise = distinct[order], sizes[order], noise[order]
        self.codes = ranks.argsort()[codes]

    def __len__(self) -> int:
        return len(self.sizes)

    def sums(self, values: Any, rows: slice | np.ndarray = slice(None)) -> Any:
        """Return each group's sum of `values`, which are a vector or matrix for these `rows`."""
        codes = self.codes[rows]
        if values.ndim == 1:
            return np.bincount(codes, values, len(self))
        if values.shape[1] == 1 and not sparse.issparse(values):
            return self.sums(values[:, 0], rows)[:, None]
        members = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
        return sparse.csc_array(members, (len(self), len(codes))) @ values

    def greatest(self, values: np.ndarray) -> np.ndarray:
        """Return each group's greatest value, gaps aside, and last that of all rows."""
        found = np.full(len(self), np.nan)
        np.fmax.at(found, self.codes, values)
        return np.append(found, np.fmax.reduce(found))

    def sample(self, usable: np.ndarray | None = None) -> np.ndarray:
        """Return ascending rows, the same on every call, in which no group is crowded out."""
        taken = np.ones(len(self.codes), bool) if usable is None else usable
        if len(taken) > SAMPLED_ROWS:
            quota = max(SAMPLED_ROWS // len(self), _FEWEST_SAMPLED)
            chances = quota / self.sums(taken).clip(1)
            draws = np.random.default_rng(0).random(len(taken), np.float32)
            taken = taken & (draws < chances[self.codes])
        return np.flatnonzero(taken)


def squared_distances(X: Any, centers: Any, codes: np.ndarray) -> np.ndarray:
    """Return how far each row lies from the centre that its code names."""
    if not sparse.issparse(X):
        blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(X) + 1, _BLOCK_ROWS))
        return np.concatenate([np.square(X[b] - centers[codes[b]]).sum(axis=1) for b in blocks])
    centers = sparse.csr_array(centers) if sparse.issparse(centers) else centers
    cells, found = sparse.coo_array(X), (centers * centers).sum(axis=1)[codes].astype(np.float64)
    if cells.nnz:
        beside = centers[codes[cells.row], cells.col]
        np.add.at(found, cells.row, cells.data * (cells.data - 2 * beside))
    return found.clip(0)
