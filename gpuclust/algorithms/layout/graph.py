"""UMAP's symmetric fuzzy graph, from each row's list of nearest rows."""

import math
from typing import Protocol

import numpy as np

from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.layout import Graph
from gpuclust.backend.norms import Form, from_reduced


class Reducing(Protocol):
    """How a `gpuclust.inputs.metrics.Metric` gets its distances from the reduced ones."""

    p: float
    form: Form


def reproducible_distances(backend: Backend, metric: Reducing, reduced: Array) -> Array:
    """Return reduced distances as distances. Arcs and odd roots are taken on the host."""
    if metric.form == Form.ARC or (metric.form == Form.ROOT and metric.p not in (1, 2, math.inf)):
        found = backend.asarray(from_reduced(np, backend.to_host(reduced), metric.p, metric.form))
    else:
        found = from_reduced(backend.xp, reduced, metric.p, metric.form)
    # Cosines and arcs are clipped, but a neighbour at infinity is none.
    return backend.xp.where(reduced < np.inf, found, np.inf)


def fuzzy_graph(
    backend: Backend, rows: Array, distances: Array, connectivity: float = 1.0, union: float = 1.0
) -> Graph:
    """Return the graph of (n, k) neighbours, which count the row itself, by ascending distance.

    An infinite distance is no edge. The two directions of an edge are combined by the share `union`
    of their fuzzy union, and the rest of their intersection. Weights lie in (0, 1].
    """
    xp, (n, k) = backend.xp, rows.shape
    own = xp.arange(n, dtype=np.int64)[:, None]
    # Among copies a row may be anywhere in its own list. If it is missing, the last gives way.
    passed = xp.cumsum(rows[:, :-1] == own, axis=1, dtype=np.int32) > 0
    others, distances = (xp.where(passed, each[:, 1:], each[:, :-1]) for each in (rows, distances))
    total = round(math.log2(k), 9)  # libraries may differ in a logarithm's last bit
    weights = backend.layout.memberships(backend.asarray(distances), connectivity, total)
    edges = xp.flatnonzero(weights)
    heads, tails = edges // max(k - 1, 1), others.ravel()[edges].astype(np.int64)
    keys = xp.concatenate([heads << 32 | tails, tails << 32 | heads])
    order = xp.argsort(keys)
    keys, weights = keys[order], xp.tile(weights.ravel()[edges], 2)[order]
    del edges, heads, tails, order

    # A key occurs once or twice, and the formula is symmetric, so the sort need not be stable.
    twice = xp.flatnonzero(keys[1:] == keys[:-1])
    a, b = weights[twice].astype(np.float64), weights[twice + 1].astype(np.float64)
    if union != 1:
        weights = _narrowed(backend, weights.astype(np.float64) * union)
    weights[twice] = _narrowed(backend, union * (a + b - a * b) + (1 - union) * (a * b))
    weights[twice + 1] = 0
    kept = xp.flatnonzero(weights)
    keys = keys[kept]
    offsets = xp.searchsorted(keys, xp.arange(n + 1, dtype=np.int64) << 32).astype(np.int64)
    return Graph(offsets, (keys & 0xFFFFFFFF).astype(np.int32), weights[kept])


def _narrowed(backend: Backend, weights: Array) -> Array:
    """Round to float32 without subnormal numbers, which CuPy flushes and NumPy does not."""
    return backend.xp.where(weights < 1e-30, 0.0, weights).astype(np.float32)
