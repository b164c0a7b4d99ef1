"""DBSCAN's reducers over eps-neighbourhoods. `search.traversal.Reducer` explains the methods."""

from typing import NamedTuple

import numpy as np

from gpuclust.backend.cpu.search.traversal import DONE, Node, Reducer
from gpuclust.jit.compiler import compiled
from gpuclust.jit.union_find import find, in_one_set, unite


class Link(NamedTuple):
    """Unites neighbouring members. The other points are `DONE` from the start."""

    radii: np.ndarray
    sure: float
    parents: np.ndarray
    first_members: np.ndarray
    united_until: np.ndarray
    """For each node, the position before which its members are known to be in one set."""

    def visit(self, i: int, j: int, reduced: float) -> None:
        if self.radii[j] != DONE:
            unite(self.parents, i, j)

    def settles_node(self, i: int, node: Node) -> bool:
        first = self.first_members[node.number]
        if first >= i:  # each pair is left to its later end
            return True
        known = j = self.united_until[node.number]
        if node.inside:  # all of its members are neighbours of i
            unite(self.parents, i, first)
        root = find(self.parents, first)
        while j < node.stop:
            if self.radii[j] != DONE and find(self.parents, j) != root:
                if not node.inside:
                    break
                unite(self.parents, i, j)
                root = find(self.parents, i)
            j += 1
        if j > known:
            # Sets never split, so whichever thread's value survives a race is true.
            self.united_until[node.number] = j
        return node.inside or (j >= node.stop and find(self.parents, i) == root)

    def settles_tile(self, queries: np.ndarray, points: np.ndarray) -> bool:
        both = np.concatenate([queries, points])
        return in_one_set(self.parents, both[self.radii[both] != DONE])


class CountAndLink(NamedTuple):
    """Counts neighbours and unites core points in one search, which must mirror its pairs.

    A point lists its neighbours until it is a core point, and from then on unites with core
    points. So two core neighbours end up united or listed, and other points list all neighbours.
    """

    radii: np.ndarray
    sure: float
    parents: np.ndarray
    counts: np.ndarray
    listed: np.ndarray
    """One column fewer than the count that makes a core point."""

    def visit(self, i: int, j: int, reduced: float) -> None:
        count, room = self.counts[i], self.listed.shape[1]
        self.counts[i] = count + 1
        if count < room:
            self.listed[i, count] = j
        elif self.counts[j] > room:
            unite(self.parents, i, j)

    def settles_node(self, i: int, node: Node) -> bool:
        return False

    def settles_tile(self, queries: np.ndarray, points: np.ndarray) -> bool:
        # Only core points are ever united, so these have no use for higher counts either.
        both = np.concatenate([queries, points])
        return self.counts[both[0]] > self.listed.shape[1] and in_one_set(self.parents, both)


@compiled
def replay_listed(counted: CountAndLink, reducer: Reducer, start: int, stop: int) -> None:
    """Give another reducer the pairs that these points have listed."""
    for i in range(start, stop):
        if reducer.radii[i] != DONE:
            for slot in range(min(counted.counts[i], counted.listed.shape[1])):
                reducer.visit(i, counted.listed[i, slot], 0.0)


class Lowest(NamedTuple):
    """Finds the lowest value in each neighbourhood, which is DBSCAN's border rule for labels.

    Values are unsigned, so that -1 is the highest of all and needs no case of its own.
    """

    radii: np.ndarray
    sure: float
    values: np.ndarray
    node_minima: np.ndarray
    lowest: np.ndarray

    def visit(self, i: int, j: int, reduced: float) -> None:
        self.lowest[i] = min(self.lowest[i], self.values[j])

    def settles_node(self, i: int, node: Node) -> bool:
        if node.inside:
            self.lowest[i] = min(self.lowest[i], self.node_minima[node.number])
        return self.lowest[i] <= self.node_minima[node.number]

    def settles_tile(self, queries: np.ndarray, points: np.ndarray) -> bool:
        return self.lowest[queries].max() <= self.values[points].min()
