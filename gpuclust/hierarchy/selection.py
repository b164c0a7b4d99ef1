"""Flat clusters from a condensed tree, and how firmly each row belongs to them."""

from typing import NamedTuple

import numpy as np

from gpuclust.hierarchy.condensing import CondensedTree
from gpuclust.jit.compiler import compiled


class Criteria(NamedTuple):
    """Which clusters to select. The fields mean what scikit-learn's parameters do."""

    leaves: bool
    epsilon: float
    max_size: float
    allow_single: bool
    max_epsilon: float = np.inf
    """Excess of mass selects no cluster that is born above this height."""
    in_tree_order: bool = False
    """Whether to number the clusters as the tree lists them, and not by their lowest row."""


class Selection(NamedTuple):
    """The selected clusters and their rows."""

    clusters: np.ndarray
    """Each label's cluster in the condensed tree."""
    reaches: np.ndarray
    """The greatest height at which a row is attached to it."""
    labels: np.ndarray


def select(tree: CondensedTree, criteria: Criteria) -> Selection:
    """Select by excess of mass, or the leaves, and undo the splits below `criteria.epsilon`."""
    count = len(tree.parents)
    if criteria.leaves:
        marked = np.bincount(tree.parents[1:], minlength=count) == 0
        marked[0] = False
    else:
        births = np.append(tree.exits.max(initial=tree.deaths[0]), tree.births[1:])
        marked = (tree.sizes <= criteria.max_size) & (births <= criteria.max_epsilon)
        marked[0] &= criteria.allow_single
        _unmark_outweighed(tree, marked, np.zeros(count))
    owners = np.empty(count, np.int32)
    _find_owners(tree.parents, marked, owners)
    if criteria.epsilon > 0:
        marked = owners == np.arange(count)
        _mark_above_epsilon(tree, criteria.epsilon, criteria.allow_single, marked, owners)
        _find_owners(tree.parents, marked, owners)
    reaches = np.nextafter(tree.births, 0)
    reaches[0] = criteria.epsilon or tree.exits.min(where=tree.homes == 0, initial=tree.deaths[0])
    by_row = owners[tree.homes]
    if owners[0] == 0:  # the root holds every row, so only its densest are kept
        by_row[tree.exits > reaches[0]] = -1
    labels, clusters = number_by_first_row(by_row, count)
    if criteria.in_tree_order:
        clusters = np.sort(clusters)
        labels = np.where(by_row < 0, -1, clusters.searchsorted(by_row))
    return Selection(clusters, reaches[clusters], labels)


def number_by_first_row(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 labels for groups below `count`, keeping -1, and each label's group."""
    n = len(groups)
    firsts = np.full(count + 1, n)  # -1 lands on the extra entry
    np.minimum.at(firsts, groups, np.arange(n))
    present = groups[np.sort(firsts[:count][firsts[:count] < n])]
    numbers = np.full(count + 1, -1, np.int64)
    numbers[present] = np.arange(len(present))
    return numbers[groups], present


def strengths(
    tree: CondensedTree, selection: Selection, labels: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    """Return the density at `heights` as a share of that at which each label's cluster ends."""
    deaths = np.append(tree.deaths[selection.clusters], 0.0)[labels]
    return np.where(labels < 0, 0.0, density_share(heights, deaths))


def persistence(tree: CondensedTree, selection: Selection) -> np.ndarray:
    """Return the share of its peak density by which each label's cluster outlasts its birth."""
    return 1 - density_share(tree.births[selection.clusters], peaks(tree)[selection.clusters])


def outlier_scores(tree: CondensedTree) -> np.ndarray:
    """Return GLOSH (Campello, Moulavi, Zimek and Sander 2015): 0 at a peak, near 1 far from it."""
    return 1 - density_share(tree.exits, peaks(tree)[tree.homes])


def density_share(heights: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the density at `heights` over that at the `reference` heights, at most 1."""
    return np.divide(reference, heights, out=np.ones(heights.shape), where=heights > reference)


def peaks(tree: CondensedTree) -> np.ndarray:
    """Return the least height at which any row is still in each cluster or its descendants.

    A descendant that is a pile of copies does not count, since its density is infinite.
    """
    lowest = np.where(tree.deaths > 0, tree.deaths, np.inf)
    _lower_parents(tree.parents, lowest)
    return np.minimum(lowest, tree.deaths)


@compiled
def _lower_parents(parents: np.ndarray, values: np.ndarray) -> None:
    for cluster in range(len(parents) - 1, 0, -1):
        values[parents[cluster]] = min(values[parents[cluster]], values[cluster])


@compiled
def _unmark_outweighed(tree: CondensedTree, marked: np.ndarray, below: np.ndarray) -> None:
    """Unmark each cluster that is less stable than the best choice among its descendants."""
    for cluster in range(len(marked) - 1, -1, -1):
        if below[cluster] > tree.stabilities[cluster]:
            marked[cluster] = False
        if cluster:
            best = tree.stabilities[cluster] if marked[cluster] else below[cluster]
            below[tree.parents[cluster]] += best


@compiled
def _find_owners(parents: np.ndarray, marked: np.ndarray, owners: np.ndarray) -> None:
    """Give each cluster the highest marked one at or above it, or -1."""
    for cluster in range(len(parents)):
        above = owners[parents[cluster]] if cluster else -1
        owners[cluster] = cluster if above < 0 and marked[cluster] else above


@compiled
def _mark_above_epsilon(
    tree: CondensedTree, epsilon: float, allow_single: bool, marked: np.ndarray, stops: np.ndarray
) -> None:
    """For each marked cluster born below `epsilon`, mark its lowest ancestor born above it."""
    for cluster in range(1, len(marked)):
        parent = tree.parents[cluster]
        if parent == 0:
            stops[cluster] = 0 if allow_single else cluster
        else:
            stops[cluster] = parent if tree.births[parent] > epsilon else stops[parent]
        if marked[cluster] and tree.births[cluster] < epsilon:
            marked[stops[cluster]] = True
