"""The `hdbscan` package's numbers for new rows, soft membership and persistence.

The package works with densities, which are infinite among copies of a row and turn its results into
NaN. Here they are ratios of heights, which agree with it elsewhere and stay finite there.
"""

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.estimators._hdbscan_fitted import Fitted, Places
from gpuclust.execution.job import Job
from gpuclust.hierarchy import membership
from gpuclust.hierarchy.condensing import CondensedTree
from gpuclust.hierarchy.selection import Selection, density_share
from gpuclust.inputs.incomplete import NOISE, Kept

_LEAST_GAP = 1e-8
"""Keeps the score of a row at its cluster's peak finite."""


class PackageFitted(Fitted):
    """A fitted model that answers as the package does."""

    @property
    def n_candidates(self) -> int:
        return max(2 * (self.search.min_samples - 1), 1)

    def exits(self, places: Places) -> np.ndarray:
        """A new row may be denser than the row that it joins."""
        return places.heights

    def shares(
        self, homes: np.ndarray, exits: np.ndarray, distances: np.ndarray, fitted: bool
    ) -> np.ndarray:
        """Weigh nearness to the exemplars against how long a row stays with each cluster.

        The package weighs the two in one way for fitted rows, and in another for new ones.
        """
        tree, clusters = self.tree, self.selection.clusters
        parting = membership.parting_heights(tree, self.selection, homes)
        in_line = (parting < tree.births[homes, None]) | (homes == 0)[:, None]
        heights = np.where(in_line, exits[:, None], parting)
        stays = density_share(heights, tree.deaths[homes, None])
        nearness = density_share(distances, distances.min(axis=1, keepdims=True))
        if fitted:
            with np.errstate(divide="ignore", over="ignore"):
                shares = nearness * np.exp(np.exp(-1 / stays))
        else:
            scores = 2 / np.maximum(1 - stays, _LEAST_GAP)
            # In logarithms, since the two factors may vanish in different columns.
            scores += np.log(np.maximum(nearness, np.finfo(float).tiny)) / 2
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        ends = np.minimum(tree.deaths[clusters[heights.argmin(axis=1)]], exits)
        return membership.scaled_to(density_share(heights.min(axis=1), ends), shares)

    def _queries(self, job: Job, matrix: Array) -> tuple[Kept, Array]:
        kept, queries = super()._queries(job, matrix)
        return as_noise(kept), queries


def as_noise(kept: Kept) -> Kept:
    """Give rows that are not finite the label of noise, and none of their own."""
    return kept._replace(fallback=np.full_like(kept.fallback, NOISE))


def persistence(tree: CondensedTree, selection: Selection) -> np.ndarray:
    """Return each label's stability for one row, over the highest density in the whole tree."""
    lowest = tree.exits.min()
    if not 0 < lowest < np.inf:
        return np.ones(len(selection.clusters))
    sizes = np.bincount(selection.labels + 1)[1:]
    return tree.stabilities[selection.clusters] * lowest / sizes
