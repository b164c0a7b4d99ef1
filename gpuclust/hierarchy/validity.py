"""How well density separates clusters, read off the spanning tree that found them."""

import numpy as np

from gpuclust.hierarchy.reachability import Hierarchy


def relative_validity(hierarchy: Hierarchy, labels: np.ndarray) -> float:
    """Return the `hdbscan` package's estimate of DBCV (Moulavi et al. 2014), from -1 to 1.

    A cluster scores by how far its shortest edge to another cluster exceeds its longest edge
    within. The scores are averaged over all rows, with 0 for noise. A cluster that touches only
    noise counts as twice the tree's longest edge away from the others, and a single cluster as
    twice its shortest edge to noise.
    """
    count, heights = labels.max(initial=-1) + 1, hierarchy.heights
    ends = np.sort([labels[hierarchy.first], labels[hierarchy.second]], axis=0)
    lower, higher = ends
    within, between = (lower >= 0) & (lower == higher), (lower >= 0) & (lower < higher)
    sparseness = np.zeros(count)
    np.maximum.at(sparseness, lower[within], heights[within])
    longest = heights.max(initial=0)
    to_noise = heights[(lower < 0) & (higher >= 0)].min(initial=longest)
    separation = np.full(count, 2 * (to_noise if count == 1 else longest))
    for end in ends:
        np.minimum.at(separation, end[between], heights[between])
    less, more = np.sort([sparseness, separation], axis=0)
    # As a ratio, so that an infinite edge scores 1.
    margins = 1 - np.divide(less, more, out=np.ones(count), where=less < more)
    scores = np.where(separation > sparseness, margins, -margins)
    sizes = np.bincount(labels + 1, hierarchy.weights, count + 1)
    return float(sizes[1:] @ scores / sizes.sum())
