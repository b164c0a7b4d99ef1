"""Density-based clustering validation (Moulavi, Jaskowiak, Campello, Zimek and Sander 2014)."""

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.distances.groups import Grouping
from gpuclust.algorithms.distances.validity import UndefinedScoreError, finite
from gpuclust.algorithms.spanning_tree import spanning_tree
from gpuclust.backend.batches import pair_slices
from gpuclust.backend.interface import Array
from gpuclust.metrics._space import Space


def dbcv(space: Space, grouping: Grouping, dimension: int) -> float:
    """Return the mean over all rows of their cluster's validity. Noise and lone rows count as 0."""
    backend, metric = space.job.backend, space.metric
    groups = backend.to_host(grouping.groups)
    by_group = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    clusters = [rows for rows in np.split(by_group, grouping.sizes.cumsum()) if len(rows) > 1]
    if len(clusters) < 2:
        raise UndefinedScoreError(f"it needs 2 clusters of several rows, got {len(clusters)}")
    sizes = np.array([len(rows) for rows in clusters])
    inner_rows, inner_cores, sparseness = [], [], []
    for rows, done in zip(clusters, sizes.cumsum(), strict=True):
        with progress.reporting(None):
            cluster = space.take(rows)
            core = _core_distances(cluster, dimension)
            inner, heaviest = _inner_tree(cluster, core)
        inner_rows.append(rows[inner])
        inner_cores.append(core[inner])
        sparseness.append(heaviest)
        progress.report("measuring densities", int(done), int(sizes.sum()))
    separation = _separations(space, inner_rows, np.concatenate(inner_cores))
    inside, between = backend.to_host(
        metric.from_reduced(backend, backend.asarray(np.stack([sparseness, separation])))
    )
    larger = np.maximum(inside, between)
    finite(float(larger.max()))
    return float(sizes @ ((between - inside) / np.where(larger > 0, larger, 1))) / len(groups)


def _core_distances(cluster: Space, dimension: int) -> np.ndarray:
    """Return, reduced, each row's power mean of its distances, with the exponent -`dimension`.

    Duplicates add nothing to the sum. Distances are divided by the least, or their powers would
    overflow in high dimension.
    """
    backend, n = cluster.job.backend, len(cluster.points)
    xp, core = backend.xp, np.empty(n)
    for start, stop in pair_slices(backend, "core distances", n, cluster.points):
        distances = cluster.metric.distances(backend, cluster.points[start:stop], cluster.points)
        distances[xp.arange(stop - start), xp.arange(start, stop)] = 0.0
        distances = xp.where(distances > 0, distances, np.inf)
        least = xp.nan_to_num(distances.min(axis=1), posinf=0.0)
        total = xp.maximum(((least[:, None] / distances) ** dimension).sum(axis=1), 1.0)
        core[start:stop] = backend.to_host(least * ((n - 1) / total) ** (1 / dimension))
    return np.array([cluster.metric.limit(radius) for radius in core.tolist()])


def _inner_tree(cluster: Space, core: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the mask of the spanning tree's inner rows, and the heaviest edge between them.

    A tree too small to have inner rows, or inner edges, offers all of them.
    """
    backend = cluster.job.backend
    index = cluster.metric.index(backend, cluster.points)
    tree = spanning_tree(backend, index, len(core), backend.asarray(core))
    first, second, weights = map(backend.to_host, tree)
    inner = np.bincount(np.concatenate([first, second])) > 1
    between = inner[first] & inner[second]
    return inner if inner.any() else ~inner, (weights[between] if between.any() else weights).max()


def _separations(space: Space, inner_rows: list[np.ndarray], core: np.ndarray) -> Array:
    """Return each cluster's least mutual reachability to another, among inner rows."""
    backend, count = space.job.backend, len(inner_rows)
    labels = backend.asarray(np.repeat(np.arange(count), list(map(len, inner_rows))), np.int32)
    index = space.metric.index(backend, space.take(np.concatenate(inner_rows)).points)
    edges = backend.spanning_tree.outgoing_edges(index, labels, core=backend.asarray(core))
    return backend.to_host(backend.spanning_tree.group_minima(edges.weights, labels, count))
