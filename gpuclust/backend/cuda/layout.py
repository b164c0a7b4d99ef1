"""The fuzzy graph of UMAP and its descent, through the kernels of `kernels/layout/`."""

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.pacing import paced
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.interface import Array, layout
from gpuclust.backend.interface.layout import Forces, Graph

COLUMNS = (2, 5, 8)
"""The coordinates that one thread can hold. Wider layouts give a row several threads."""
_FIRST_SLICE = 1 << 33
"""Coordinate differences to queue before the first wait: a fraction of a second."""


def memberships(device: Device, distances: Array, connectivity: float, total: float) -> Array:
    """See `LayoutPrimitives.memberships`."""
    (n, k), result = distances.shape, device.xp.empty(distances.shape, np.float32)
    device.each(
        "Memberships",
        n,
        distances=distances,
        n=n,
        k=k,
        connectivity=connectivity,
        total=total,
        steps=layout.NEWTON_STEPS,
        tolerance=layout.NEWTON_TOLERANCE,
        steepest=layout.STEEPEST_DECAY,
        negligible=layout.NEGLIGIBLE_DECAY,
        result=result,
    )
    return result


def draw_edges(device: Device, graph: Graph, draws: int, seed: int) -> Array:
    """See `LayoutPrimitives.draw_edges`."""
    n = len(graph.offsets) - 1
    edges = device.xp.empty((draws, n), np.int32)
    device.each("DrawEdges", n, **graph._asdict(), n=n, draws=draws, seed=seed, edges=edges)
    return edges


def descend(
    device: Device, places: Array, edges: Array, forces: Forces, rates: np.ndarray, seed: int
) -> Array:
    """See `LayoutPrimitives.descend`."""
    xp, (width, n) = device.xp, places.shape
    columns = next((count for count in COLUMNS if count >= width), COLUMNS[-1])
    old, new, threads = places.copy(), xp.empty(places.shape, np.float32), n * -(-width // columns)
    kernel = pack(
        "Epoch",
        places=old,
        edges=edges,
        n=n,
        width=width,
        turns=len(edges) // layout.EDGES_PER_EPOCH,
        **forces._asdict(),
        softening=layout.SOFTENING,
        rate=0.0,
        epoch=0,
        seed=seed,
        velocity=xp.zeros(places.shape, np.float32),
        moved=new,
        kColumns=columns,
        kEdges=layout.EDGES_PER_EPOCH,
        kGroup=layout.GROUP,
    )
    cost = threads * width * (forces.negatives + layout.EDGES_PER_EPOCH)
    for start, stop in paced(device, "laying out", len(rates), _FIRST_SLICE // cost):
        for epoch in range(start, stop):
            step = kernel.but(places=old, moved=new, rate=float(rates[epoch]), epoch=epoch)
            device.cover(step, threads)
            old, new = new, old
    return old
