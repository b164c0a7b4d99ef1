"""Soft membership: how a point divides itself among the selected clusters of a condensed tree."""

import numpy as np

from gpuclust.hierarchy.condensing import CondensedTree
from gpuclust.hierarchy.selection import Selection, density_share, peaks
from gpuclust.jit.compiler import compiled


def members(labels: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Split `rows` by their labels, each of which must occur among them. Noise is left out."""
    rows = rows[labels[rows] >= 0]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return np.split(rows, np.cumsum(np.bincount(labels[rows])))[:-1]


def exemplars(tree: CondensedTree, selection: Selection) -> list[np.ndarray]:
    """Return for each label the rows that stay to the end in the leaves below its cluster."""
    is_leaf = np.bincount(tree.parents[1:], minlength=len(tree.parents)) == 0
    last = is_leaf[tree.homes] & (tree.exits <= tree.deaths[tree.homes])
    return members(selection.labels, np.flatnonzero(last))


def memberships(
    tree: CondensedTree,
    selection: Selection,
    homes: np.ndarray,
    exits: np.ndarray,
    distances: np.ndarray,
) -> np.ndarray:
    """Return the shares of points that leave these `homes` at these `exits`, one for each label.

    A share is inversely proportional to the point's distance from the cluster's exemplars, and to
    the height at which it parts from the cluster. A point's shares sum to its greatest density
    within any cluster, relative to that cluster's peak.
    """
    heights = np.maximum(parting_heights(tree, selection, homes), exits[:, None])
    shares = density_share(distances, distances.min(axis=1, keepdims=True))
    shares *= density_share(heights, heights.min(axis=1, keepdims=True))
    return scaled_to(density_share(heights, peaks(tree)[selection.clusters]).max(axis=1), shares)


def scaled_to(totals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Scale each row of `shares` so that it sums to its total. A row of zeros stays one."""
    sums = shares.sum(axis=1)
    return shares * np.divide(totals, sums, out=np.zeros_like(sums), where=sums > 0)[:, None]


def parting_heights(tree: CondensedTree, selection: Selection, homes: np.ndarray) -> np.ndarray:
    """Return the height at which each of `homes` merges with each label's cluster; 0 inside it."""
    distinct, inverse = np.unique(homes, return_inverse=True)
    parting = np.empty((len(distinct), len(selection.clusters)))
    _parting_heights(tree, distinct, selection.clusters, np.empty(len(tree.parents)), parting)
    return parting[inverse]


@compiled
def _parting_heights(
    tree: CondensedTree, homes: np.ndarray, wanted: np.ndarray, heights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(homes)):
        heights[:] = -1.0
        cluster = homes[row]
        while cluster >= 0:
            heights[cluster] = 0.0
            cluster = tree.parents[cluster]
        for cluster in range(1, len(heights)):
            if heights[cluster] < 0:
                heights[cluster] = max(heights[tree.parents[cluster]], tree.births[cluster])
        for column in range(len(wanted)):
            out[row, column] = heights[wanted[column]]
