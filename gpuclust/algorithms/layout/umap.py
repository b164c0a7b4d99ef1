"""UMAP (McInnes, Healy and Melville, arXiv:1802.03426) of a given fuzzy graph, and of new rows."""

import numpy as np

from gpuclust import progress
from gpuclust.algorithms.layout.axes import principal_places, spectral_places
from gpuclust.algorithms.layout.descent import Descent, draw_seed
from gpuclust.algorithms.layout.start import framed, recursive_start
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.interface.layout import EDGES_PER_EPOCH, Graph

INITS = ("auto", "recursive", "spectral", "tswspectral", "pca", "random")

_FEWEST_TURNS, _MOST_TURNS = 8, 32
_GENTLER = 0.5
"""A recursive start leaves rows near their places, and shorter steps keep more of its shape."""
_PLACING_STEPS, _PLACED_VALUES = 8, 1 << 22


def lay_out(
    backend: Backend,
    graph: Graph,
    points: Array,
    width: int,
    descent: Descent,
    rng: np.random.RandomState,
    epochs: int | None = None,
    init: str | np.ndarray = "auto",
) -> Array:
    """Return a float32 place of `width` coordinates for each vertex of `graph`.

    `points`, dense or sparse, has a row for each vertex, and only anchors the start. `init` is one
    of `INITS`, or a host array like the result.
    """
    n = len(points)
    # The epochs take turns at a row's drawn edges, of which there are twice its mean number.
    turns = int(np.clip(2 * len(graph.columns) / n / EDGES_PER_EPOCH, _FEWEST_TURNS, _MOST_TURNS))
    edges = backend.layout.draw_edges(graph, turns * EDGES_PER_EPOCH, draw_seed(rng))
    everyone = backend.xp.arange(n)

    def principal(rows: Array) -> np.ndarray:
        both = backend.xp.concatenate([rows, edges[0][rows].astype(np.int64)])
        places, neighbors = np.hsplit(principal_places(backend, points, both, width, rng), 2)
        return framed(places, rng, neighbors)

    if not isinstance(init, str):
        start = framed(init.T, rng)
    elif init == "random":
        start = framed(rng.random_sample((width, n)), rng)
    elif init == "pca":
        start = principal(everyone)
    elif init.endswith("spectral"):
        start = framed(spectral_places(backend, graph, principal(everyone), rng), rng)
    else:
        descent = descent._replace(learning_rate=_GENTLER * descent.learning_rate)
        start = recursive_start(backend, edges, everyone, principal, descent, rng)
    epochs = (500 if n <= 10_000 else 200) if epochs is None else epochs
    places = descent.run(backend, backend.asarray(start), edges, epochs, rng)
    return backend.asarray(places.T * np.float32(descent.unit))


def place_new(
    backend: Backend, embedding: Array, unit: float, rows: Array, distances: Array
) -> Array:
    """Return the places of new rows, given their nearest fitted `rows` and ascending `distances`.

    Each settles where the pulls of its edges cancel, by reweighted means. A pull weakens with
    distance, so one neighbour on another island does not draw a row out to sea. A copy of a fitted
    row takes its place. No row's place depends on the others.
    """
    xp, (n, k), width = backend.xp, rows.shape, embedding.shape[1]
    # Flatter weights than the graph's put more new rows among their class.
    places, total = xp.empty((n, width), np.float32), k / 2
    for start, stop in progress.slices("placing rows", n, max(_PLACED_VALUES // (k * width), 1)):
        near = distances[start:stop]
        with progress.reporting(None):
            weights = backend.layout.memberships(near, 1.0, total).T.astype(np.float64)
        weights = weights + 1e-9  # for a row that has no edge
        ends = embedding.T.take(xp.maximum(rows[start:stop], 0).T, axis=1).astype(np.float64)
        # Python's `sum` adds along the first axis in order, which an array library's may not.
        ends, pulls = ends.swapaxes(0, 1), weights
        for _ in range(_PLACING_STEPS):
            mean = sum(ends * pulls[:, None]) / sum(pulls)
            offsets = ((ends - mean) / unit).swapaxes(0, 1)
            pulls = weights / (1 + sum(offsets * offsets))
        places[start:stop] = xp.where(near[:, 0] == 0, ends[0], mean).T.astype(np.float32)
    return places
