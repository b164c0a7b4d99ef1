"""Where the rows are before the first epoch."""

from collections.abc import Callable

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.layout.descent import Descent
from gpuclust.backend.interface import Array, Backend

# These were chosen with `benchmarks.umap_quality`.
_COARSEST, _COARSE_EPOCHS, _SEED_SHARE = 1000, 100, 0.25
_RADIUS, _RADII, _JITTER = 5.0, (2.0, 12.0), 0.05
_JOINING_ROUNDS = 16


def framed(
    places: np.ndarray, rng: np.random.RandomState, neighbors: np.ndarray | None = None
) -> np.ndarray:
    """Bring host places of any scale to that of a layout, draw in far ones, and part equal ones.

    With the place of one of each row's `neighbors`, the usual edge gets the length 1. So a start
    that keeps neighbours together is wide, and repulsion does not bend it out of shape.
    """
    centred = places - np.median(places, axis=1, keepdims=True)
    size, radius = usual_size(abs(centred).max(axis=0), 0.9), _RADIUS
    if neighbors is not None:
        radius = np.clip(size / usual_size(abs(places - neighbors).max(axis=0), 0.5), *_RADII)
    jitter = _JITTER * (rng.random_sample(places.shape) - 0.5)
    return (radius * np.clip(centred / size, -2, 2) + jitter).astype(np.float32)


def usual_size(sizes: np.ndarray, share: float) -> float:
    """Return the size below which this share of the positive `sizes` lies, or 1 without any."""
    positive = sizes[sizes > 0]
    return float(np.quantile(positive, share, method="lower")) if len(positive) else 1.0


def recursive_start(
    backend: Backend,
    edges: Array,
    rows: Array,
    anchor: Callable[[Array], np.ndarray],
    descent: Descent,
    rng: np.random.RandomState,
) -> Array:
    """Lay out a coarser graph, and put each vertex at the place of its part.

    `rows` are the rows that the vertices stand for. `anchor` places those of the coarsest graph.
    """
    if len(rows) > _COARSEST:
        parts, founders = _partition(backend, edges, rng)
        if len(founders) < 0.9 * len(rows):  # a vertex without edges never joins another
            coarse = _contracted(backend, edges, parts, len(founders))
            places = recursive_start(backend, coarse, rows[founders], anchor, descent, rng)
            with progress.reporting(None):
                places = descent.run(backend, places, coarse, _COARSE_EPOCHS, rng)
            return places.take(parts, axis=1)
    return backend.asarray(anchor(rows))


def _partition(backend: Backend, edges: Array, rng: np.random.RandomState) -> tuple[Array, Array]:
    """Grow parts along edges from random founders. Return each vertex's part, and the founders."""
    xp, (draws, n) = backend.xp, edges.shape
    own = xp.arange(n, dtype=np.int32)
    chosen = np.frombuffer(rng.bytes(n), np.uint8) < 256 * _SEED_SHARE
    founder = xp.where(backend.asarray(chosen), own, -1)
    for draw in rng.permutation(draws)[:_JOINING_ROUNDS].tolist():
        founder = xp.where(founder < 0, founder[edges[draw]], founder)
    founder = xp.where(founder < 0, own, founder)
    founds = founder == own
    return (xp.cumsum(founds, dtype=np.int32) - 1)[founder], xp.flatnonzero(founds)


def _contracted(backend: Backend, edges: Array, parts: Array, count: int) -> Array:
    """Give each part the edges of its members in turn.

    Edges inside a part stay, as loops that pull nowhere. So attraction and repulsion keep their
    ratio, and the coarse layout comes out at the scale of the fine one.
    """
    xp = backend.xp
    members = xp.argsort(parts, kind="stable")
    bounds = xp.searchsorted(parts[members], xp.arange(count + 1, dtype=np.int32))
    sizes, coarse = xp.diff(bounds), xp.empty((len(edges), count), np.int32)
    for first in range(0, len(edges), 16):  # in pieces, to bound the int64 temporaries
        draws = xp.arange(first, min(first + 16, len(edges)))[:, None]
        coarse[first : first + 16] = parts[edges[draws, members[bounds[:-1] + draws % sizes]]]
    return coarse
