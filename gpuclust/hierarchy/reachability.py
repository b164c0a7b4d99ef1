"""The hierarchy of mutual reachability: its cuts, and the tables in which it is handed out."""

from typing import NamedTuple

import numpy as np

from gpuclust.hierarchy.condensing import ROUNDING, CondensedTree, density
from gpuclust.hierarchy.merging import linkage_matrix
from gpuclust.hierarchy.selection import number_by_first_row
from gpuclust.jit.union_find import join

CONDENSED_DTYPE = np.dtype(
    [("parent", np.int64), ("child", np.int64), ("lambda_val", float), ("child_size", float)]
)


class Hierarchy(NamedTuple):
    """A spanning tree's edges by ascending height, and the rows' core distances and weights."""

    first: np.ndarray
    second: np.ndarray
    heights: np.ndarray
    core: np.ndarray
    weights: np.ndarray | None

    def linkage(self) -> np.ndarray:
        """Return SciPy's matrix."""
        return linkage_matrix(self.first, self.second, self.heights)

    def cut(self, height: float, min_size: float) -> np.ndarray:
        """Merge below `height`, and number the parts of at least `min_size` by their lowest row."""
        n, below = len(self.core), np.searchsorted(self.heights, height)
        roots, _ = join(n, self.first[:below], self.second[:below])
        weights = self.weights
        if weights is not None:  # the copies that a weight stands for join at the core distance
            weights = np.where(self.core < height, weights, np.minimum(weights, 1))
        heavy = np.bincount(roots, weights)[roots] >= min_size * ROUNDING
        return number_by_first_row(np.where(heavy, roots, -1), n)[0]

    def edges(self, rows: np.ndarray, n: int) -> np.ndarray:
        """Return (row, row, height) among `n` rows, of which the tree spans `rows`.

        The others are joined last, at an infinite height.
        """
        others = np.setdiff1d(np.arange(n), rows, assume_unique=True)
        first = np.concatenate([rows[self.first], np.minimum(others, rows[0])])
        second = np.concatenate([rows[self.second], np.maximum(others, rows[0])])
        return np.column_stack([first, second, np.append(self.heights, [np.inf] * len(others))])


def condensed_table(
    tree: CondensedTree, weights: np.ndarray | None, rows: np.ndarray, n: int
) -> np.ndarray:
    """Return a record for each of the `rows` and each split. Clusters are numbered from `n`."""
    table = np.empty(len(rows) + len(tree.parents) - 1, CONDENSED_DTYPE)
    table["parent"] = np.concatenate([tree.homes, tree.parents[1:]]).astype(np.int64) + n
    table["child"] = np.concatenate([rows, n + np.arange(1, len(tree.parents))])
    table["lambda_val"] = density(np.concatenate([tree.exits, tree.births[1:]]))
    sizes = np.ones(len(rows)) if weights is None else weights
    table["child_size"] = np.concatenate([sizes, tree.sizes[1:]])
    return table[np.lexsort((table["lambda_val"], table["parent"]))]
