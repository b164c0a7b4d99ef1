"""The fuzzy graph of UMAP, and the forces that lay it out."""

import numpy as np

from gpuclust import progress
from gpuclust.backend.interface.layout import (
    EDGES_PER_EPOCH,
    GROUP,
    NEGLIGIBLE_DECAY,
    NEWTON_STEPS,
    NEWTON_TOLERANCE,
    SOFTENING,
    STEEPEST_DECAY,
    Forces,
    Graph,
)
from gpuclust.backend.reference.arrays import require_small, sum_in_order


def decay(x: np.ndarray) -> np.ndarray:
    """Return exp(-x) within 1e-4, as the 1,024th power of a short series."""
    y = np.minimum(x, NEGLIGIBLE_DECAY) / 1024
    value = 1 - y * (1 - y * (0.5 - y * (1 / 6)))
    for _ in range(10):
        value = value * value
    return np.where(x > NEGLIGIBLE_DECAY, 0.0, value)


def _row_memberships(distances: np.ndarray, connectivity: float, total: float) -> np.ndarray:
    mean = sum_in_order(distances) / len(distances)
    if mean == 0:
        return np.ones(len(distances))
    ranked = np.append(0.0, distances[distances > 0])
    rank = int(connectivity)
    low, high = ranked.take([rank, rank + 1], mode="clip")
    gaps = np.maximum(distances - (low + (connectivity - rank) * (high - low)), 0) / mean
    # The sum is convex in the rate 1 / sigma, so Newton's steps from 0 never overshoot.
    rate = 0.0
    for _ in range(NEWTON_STEPS):
        values = decay(rate * gaps)
        excess, slope = sum_in_order(values) - total, sum_in_order(values * gaps)
        if excess < NEWTON_TOLERANCE or slope == 0 or rate == STEEPEST_DECAY:
            break
        rate = min(rate + excess / slope, STEEPEST_DECAY)
    return values


def memberships(distances: np.ndarray, connectivity: float, total: float) -> np.ndarray:
    require_small(*distances.shape)
    result = np.zeros(distances.shape, np.float32)
    for row, finite in enumerate(np.isfinite(distances)):
        if finite.any():
            result[row, finite] = _row_memberships(distances[row, finite], connectivity, total)
    return result


def scramble(numbers: np.ndarray, key: int) -> np.ndarray:
    """Hash whole numbers to uint32, by the finaliser of MurmurHash3."""
    x = numbers.astype(np.uint32) * np.uint32(0x9E3779B9) + np.uint32(key)
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def draw_edges(graph: Graph, draws: int, seed: int) -> np.ndarray:
    rows = np.arange(len(graph.offsets) - 1, dtype=np.int32)
    edges = np.tile(rows, (draws, 1))
    for row, phase in enumerate(scramble(rows, seed) / 2**32):
        span = slice(*graph.offsets[row : row + 2])
        if len(sums := graph.weights[span].cumsum(dtype=np.float64)):
            marks = (np.arange(draws) + phase) * (sums[-1] / draws)
            edges[:, row] = graph.columns[span][sums[:-1].searchsorted(marks, "right")]
    return edges


def rough_power(x: np.ndarray, b: float) -> np.ndarray:
    """Return float32 x^b within about 1%, and at most 2^60.

    The bits of a float, read as an integer, follow its logarithm in straight lines between powers
    of two. A parabola over each line corrects that, on the way there and on the way back.
    """

    def bulge(t: np.ndarray) -> np.ndarray:
        fraction = t - np.floor(t)
        return 0.345 * (fraction * (1 - fraction))

    t = x.view(np.int32).astype(np.float32) * 2.0**-23 - 127
    t = np.clip(np.float32(b) * (t + bulge(t)), -60, 60)
    return ((t - bulge(t) + 127) * 2.0**23).astype(np.int32).view(np.float32)


def _force(places: np.ndarray, others: np.ndarray, forces: Forces, attracts: bool) -> np.ndarray:
    offsets = places - places[:, others]
    square = np.asarray(SOFTENING, np.float32)
    for offset in offsets:
        square = square + offset * offset
    power = rough_power(square, forces.b)
    if attracts:
        return offsets * (power / (square * (1 + power)))
    return offsets * (1 / (square * (1 + power) * (1 + np.float32(forces.fading) * power)))


def descend(
    places: np.ndarray, edges: np.ndarray, forces: Forces, rates: np.ndarray, seed: int
) -> np.ndarray:
    rows, turns = np.arange(places.shape[1]), len(edges) // EDGES_PER_EPOCH
    require_small(*places.T.shape, passes=len(rates) * (forces.negatives + EDGES_PER_EPOCH))
    velocity = np.zeros_like(places)
    for epoch, _ in progress.slices("laying out", len(rates), 1):
        push, pull = np.zeros_like(places), np.zeros_like(places)
        state = scramble(rows // GROUP, scramble(np.array([epoch]), seed)[0])
        for _ in range(forces.negatives):
            state = state * np.uint32(747796405) + np.uint32(2891336453)
            first = state.astype(np.int64) * len(rows) >> 32
            push += _force(places, (first + rows % GROUP) % len(rows), forces, False)
        for others in edges[epoch % turns :: turns]:
            pull += _force(places, others, forces, True)
        force = np.float32(forces.repulsion) * push - pull
        velocity = np.float32(forces.momentum) * velocity + np.float32(rates[epoch]) * force
        places = places + velocity
    return places
