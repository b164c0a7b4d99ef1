"""Clusters in many dimensions: the level of a Leiden ladder that is both linked and compact.

Modularity alone has no preferred scale. The silhouette alone is flat over broad classes, and keeps
rising through narrow ones. Their sum has a broad peak, and the level in its middle is chosen.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.auto.levels import AutoMetric, Levels, around
from gpuclust.algorithms.community.graph import graph_of_neighbors, lowest_copies
from gpuclust.algorithms.community.leiden import leiden
from gpuclust.algorithms.community.votes import vote
from gpuclust.algorithms.contingency import count_cells
from gpuclust.algorithms.distances.groups import group_means
from gpuclust.algorithms.search.graph import related
from gpuclust.backend.host_memory import HostMemory
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.community import Graph
from gpuclust.backend.interface.search import Neighbors
from gpuclust.backend.norms import Form
from gpuclust.backend.sparse.rows import bounds_of, owners

LISTED = 15
"""The neighbours that make the graph, the row itself included."""
_RESOLUTIONS = (16, 8, 4, 2.8, 2, 1.4, 1, 0.7, 0.5, 0.35, 0.25, 0.12, 0.05, 0.01)
_JUDGING_RESOLUTION = 0.5
_LEVEL_RATIO = 3
_SAMPLED, _SCORED = 8000, 1500
"""The rows that locate the clusters, and those among them whose silhouettes are taken."""
_NOISE = 0.015
"""Scores this close count as almost equal. Chosen on the tuning half of `auto_quality`."""
_MOST_STRAIGHTENED = 2048
"""Of more clusters, the distances between all centres would take too much memory."""
_AGREEMENT = 0.6
_BORDER_SHARE, _MOST_PIECES = 0.75, 3


class _Candidate(NamedTuple):
    resolution: float
    labels: np.ndarray
    n_clusters: int
    score: float


class _Located(NamedTuple):
    """Clusters of a sample, and the squared distances from its first rows to their centres."""

    centers: Array
    sizes: np.ndarray
    scatters: np.ndarray
    own: np.ndarray
    squares: np.ndarray


def communities(
    backend: Backend,
    metric: AutoMetric,
    points: Array,
    neighbors: Neighbors,
    count: int | None,
    rng: np.random.RandomState,
) -> Levels:
    """Cluster points by their neighbours. With a `count`, choose the coarsest level that has it."""
    listed = Neighbors(*(backend.asarray(each[:, :LISTED]) for each in neighbors))
    linked = related(backend, points, listed)
    graph = graph_of_neighbors(backend, metric, linked)
    copies = lowest_copies(backend.xp, listed)
    sampled = rng.permutation(len(points))[:_SAMPLED]
    sample = points[backend.asarray(sampled)]
    ladder = _ladder(backend, graph, copies, sample, sampled, rng)
    best = chosen = _middle_of_best(ladder)
    if count is not None:
        chosen = min(
            ladder, key=lambda level: (level.n_clusters < count, abs(level.n_clusters - count))
        )
    again = leiden(backend, graph, [best.resolution], rng, together=copies)[0].labels
    both = best.labels.astype(np.int64), best.n_clusters, backend.to_host(again), len(points)
    agreement = count_cells(HostMemory(), *both).adjusted_rand()
    reliable = best.n_clusters > 1 and agreement >= _AGREEMENT
    reason = f"a second run agrees {'' if reliable else 'only '}by {agreement:.2f}"
    # Among directions a long axis makes few pieces. More are topics, and broad ones do overlap.
    may_be_cuts = metric.form != Form.HALF or best.n_clusters <= _MOST_PIECES
    if best.n_clusters == 1:
        reason = "the neighbours form one community"
    elif reliable and may_be_cuts and not _thin_borders(backend, sample, best.labels[sampled]):
        reliable, reason = False, "their borders are as crowded as cuts through one cloud"
    chosen = chosen._replace(labels=_straightened(backend, points, linked, chosen.labels))
    others = _finer_and_coarser(backend, graph, copies, chosen, rng)
    return Levels(*around(chosen.labels, others), "communities", reliable, reason)


def _ladder(
    backend: Backend,
    graph: Graph,
    copies: Array,
    sample: Array,
    sampled: np.ndarray,
    rng: np.random.RandomState,
) -> list[_Candidate]:
    """Return the communities at each resolution, scored by modularity plus silhouette."""
    found = leiden(backend, graph, _RESOLUTIONS, rng, 1, copies, nested=False)
    degrees, ladder = backend.to_host(graph.degrees), []
    for resolution, level in zip(_RESOLUTIONS, found, strict=True):
        labels, score = backend.to_host(level.labels), -math.inf
        if level.n_communities > 1:
            expected = np.square(np.bincount(labels, degrees) / degrees.sum()).sum()
            score = level.modularity + (resolution - _JUDGING_RESOLUTION) * expected
            # Any few odd rows beside all the rest have a high silhouette.
            balance = math.sqrt(min(2 * max(1 - expected, 0), 1))
            score += balance * _silhouette(_locate(backend, sample, labels[sampled]))
        ladder.append(_Candidate(resolution, labels, level.n_communities, score))
        progress.report("scoring levels", len(ladder), len(found))
    return ladder


def _middle_of_best(ladder: list[_Candidate]) -> _Candidate:
    """Return the level nearest to the counts' geometric mean, weighted by the scores' softmax.

    The highest score alone would jump between levels that are almost equally good.
    """
    if not (split := [level for level in ladder if level.n_clusters > 1]):
        return ladder[0]
    scores, logs = np.array([(level.score, math.log(level.n_clusters)) for level in split]).T
    mean = np.average(logs, weights=np.exp((scores - scores.max()) / _NOISE))
    return split[np.lexsort([-scores, abs(logs - mean)])[0]]


def _straightened(
    backend: Backend, points: Array, neighbors: Neighbors, labels: np.ndarray
) -> np.ndarray:
    """Move a row to the other cluster that its neighbours vote for, if that has the advantage.

    The advantage is that in the share of neighbours, plus the row's place on the line from its own
    centre (-1) to the other (1). The graph alone decides a border row by a few edges.
    """
    xp, own, count = backend.xp, backend.asarray(labels, np.int32), int(labels.max()) + 1
    if count > _MOST_STRAIGHTENED:
        return labels
    near = xp.where(neighbors.reduced < np.inf, own[neighbors.rows], own[:, None])
    foreign = xp.where(near == own[:, None], np.inf, 1.0)
    rival = vote(xp, Neighbors(neighbors.rows, foreign), own)
    rival = xp.where(rival < 0, own, rival)
    shares = [(near == each[:, None]).sum(axis=1) / near.shape[1] for each in (own, rival)]
    with progress.reporting(None):
        centers = group_means(backend, points, own, count)
        squares = [backend.kmeans.own_distances(points, centers, each) for each in (own, rival)]
        apart = backend.distances.reduced(centers, centers, 2.0)[own, rival]
    moves = squares[0] - squares[1] > (shares[0] - shares[1]) * apart
    return backend.to_host(xp.where(moves, rival, own))


def _locate(backend: Backend, points: Array, labels: np.ndarray) -> _Located:
    labels = np.unique(labels, return_inverse=True)[1]
    sizes, groups = np.bincount(labels), backend.asarray(labels, np.int32)
    with progress.reporting(None):
        centers = group_means(backend, points, groups, len(sizes))
        radii = backend.to_host(backend.kmeans.own_distances(points, centers, groups))
        squares = backend.to_host(backend.distances.reduced(points[:_SCORED], centers, 2.0))
    return _Located(centers, sizes, np.bincount(labels, radii) / sizes, labels[:_SCORED], squares)


def _silhouette(found: _Located) -> float:
    """Return the mean silhouette under squared distances.

    Their mean over a cluster is the one to its centre plus its scatter, so no pairs are visited.
    """
    if len(found.sizes) == 1:
        return 0.0
    means, sizes = found.squares + found.scatters, found.sizes[found.own]
    place = np.arange(len(sizes)), found.own
    inside = means[place] * sizes / np.maximum(sizes - 1, 1)
    means[place] = np.inf
    outside = means.min(axis=1)
    larger = np.maximum(inside, outside)
    return float(((sizes > 1) * (outside - inside) / np.where(larger > 0, larger, 1)).mean())


def _thin_borders(backend: Backend, points: Array, labels: np.ndarray) -> bool:
    """Tell whether fewer rows lie midway between two centres than near the smaller cluster's.

    One long cloud is cut at the same place in every run, so agreement alone does not show clusters.
    """
    found = _locate(backend, points, labels)
    squares, sizes = found.squares.copy(), found.sizes[found.own]
    place = np.arange(len(sizes)), found.own
    own = squares[place] * np.square(sizes / np.maximum(sizes - 1, 1))  # without the row itself
    squares[place] = np.inf
    between = backend.to_host(backend.distances.reduced(found.centers, found.centers, 2.0))
    other = squares.argmin(axis=1)
    apart = between[found.own, other]
    # This is `apart` at the own centre, and 0 on the border.
    margins = squares.min(axis=1) - own
    border = np.count_nonzero(abs(margins) < apart / 4)
    smaller = (sizes - found.sizes[other]) * len(between) + found.own - other < 0
    central = np.count_nonzero(smaller & (abs(margins - apart) < apart / 4))
    # Each of many pieces has several borders, which then hold more rows than its centre.
    share = _BORDER_SHARE if len(between) <= _MOST_PIECES else 1.0
    return bool(share * central - border > math.sqrt(border + central))


def _finer_and_coarser(
    backend: Backend, graph: Graph, copies: Array, level: _Candidate, rng: np.random.RandomState
) -> list[np.ndarray]:
    """Return two levels that split the clusters of `level`, and two that merge them."""
    xp, labels = backend.xp, backend.asarray(level.labels)
    inside = labels[graph.targets] == labels[owners(xp, graph.offsets, len(graph.targets))]
    offsets = bounds_of(xp, inside)[graph.offsets]
    within = Graph(offsets, graph.targets[inside], graph.weights[inside], graph.degrees)
    # Well parted clusters are the same over a wide range of resolutions, and split near its top.
    top, ratios = (
        max(level.resolution, level.n_clusters / 12),
        np.array([_LEVEL_RATIO, _LEVEL_RATIO**2]),
    )
    finer = leiden(backend, within, (top * ratios).tolist(), rng, 1, copies)
    coarser = leiden(backend, graph, (level.resolution / ratios).tolist(), rng, 1, labels)
    return [backend.to_host(each.labels) for each in finer + coarser]
