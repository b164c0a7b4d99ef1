"""The fuzzy graph of UMAP, and the forces that lay it out. `reference/layout.py` has the formulas.

In an epoch, the rows of a group are the lanes of a vector.
"""

from functools import partial
from typing import Any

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
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.powers import quotients, rough_powers
from gpuclust.jit.threads import claim_cores, run_slices, slice_size
from gpuclust.jit.vectors import load, splat, store

_WORD = 0xFFFFFFFF


def memberships(distances: np.ndarray, connectivity: float, total: float) -> np.ndarray:
    """See `LayoutPrimitives.memberships`."""
    (n, k), result = distances.shape, np.zeros(distances.shape, np.float32)
    work = partial(_memberships, read_only(distances), float(connectivity), float(total), result)
    run_slices("weighing edges", n, slice_size(n, 200 * k), work)
    return result


@inlined
def _decay(x: float) -> float:
    y = min(x, NEGLIGIBLE_DECAY) / 1024
    value = 1 - y * (1 - y * (0.5 - y * (1 / 6)))
    for _ in range(10):
        value = value * value
    return 0.0 if x > NEGLIGIBLE_DECAY else value


@compiled
def _memberships(
    distances: np.ndarray,
    connectivity: float,
    total: float,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    rank = int(connectivity)
    for row in range(start, stop):
        count, positive, mean, low, high = 0, 0, 0.0, 0.0, 0.0
        while count < distances.shape[1] and distances[row, count] < np.inf:
            distance = distances[row, count]
            count, positive, mean = count + 1, positive + (distance > 0), mean + distance
            low = distance if positive <= rank else low
            high = distance if positive <= rank + 1 else high
        mean = mean / count if mean / count > 0 else 1.0
        rho, rate = low + (connectivity - rank) * (high - low), 0.0
        for _ in range(NEWTON_STEPS):
            reached, slope = 0.0, 0.0
            for j in range(count):
                gap = max(distances[row, j] - rho, 0.0) / mean
                result[row, j] = value = _decay(rate * gap)
                reached, slope = reached + value, slope + value * gap
            if reached - total < NEWTON_TOLERANCE or slope == 0 or rate == STEEPEST_DECAY:
                break
            rate = min(rate + (reached - total) / slope, STEEPEST_DECAY)


@inlined
def _scramble(number: int, key: int) -> int:
    x = (number * 0x9E3779B9 + key) & _WORD
    x = ((x ^ (x >> 16)) * 0x85EBCA6B) & _WORD
    x = ((x ^ (x >> 13)) * 0xC2B2AE35) & _WORD
    return x ^ (x >> 16)


def draw_edges(graph: Graph, draws: int, seed: int) -> np.ndarray:
    """See `LayoutPrimitives.draw_edges`."""
    n = len(graph.offsets) - 1
    edges = np.empty((draws, n), np.int32)
    run_slices(None, n, slice_size(n, 20 * draws), partial(_draw_edges, *graph, seed, edges))
    return edges


@compiled
def _draw_edges(
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    seed: int,
    edges: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        at, end, total, passed = offsets[row], offsets[row + 1], 0.0, 0.0
        for j in range(at, end):
            total += weights[j]
        phase, spacing = _scramble(row, seed) / 2.0**32, total / len(edges)
        for draw in range(len(edges)):
            while at + 1 < end and passed + weights[at] <= (draw + phase) * spacing:
                at, passed = at + 1, passed + weights[at]
            edges[draw, row] = columns[at] if at < end else row


def descend(
    places: np.ndarray, edges: np.ndarray, forces: Forces, rates: np.ndarray, seed: int
) -> np.ndarray:
    """See `LayoutPrimitives.descend`."""
    width, n = places.shape
    groups = -(-n // GROUP)
    # A whole group beyond the last row repeats the first rows, so that any load may wrap round.
    old, new, velocity = np.zeros((3, width, (groups + 1) * GROUP), np.float32)
    old[:, :n], wrapped = places, np.arange(GROUP) % n
    step = slice_size(groups, 3 * GROUP * (width + 4) * (forces.negatives + EDGES_PER_EPOCH))

    def work(*arguments: Any) -> None:
        _epoch(np.empty((EDGES_PER_EPOCH + 2, width, GROUP), np.float32), *arguments)

    with claim_cores():
        for epoch, _ in progress.slices("laying out", len(rates), 1):
            old[:, n : n + GROUP] = old[:, wrapped]
            given = (old, edges, *forces, float(rates[epoch]), epoch, seed, velocity, new)
            run_slices(None, groups, step, partial(work, *given))
            old, new = new, old
    return old[:, :n].copy()


@inlined
def _add_force(
    places: np.ndarray,
    own: int,
    others: np.ndarray,
    first: int,
    b: Any,
    attracts: bool,
    sums: np.ndarray,
) -> None:
    """Add up the force on the group at `own` of the vectors at `first` in the rows of `others`."""
    square, one = splat(SOFTENING), splat(1.0)
    stride, other_stride = places.shape[1], others.shape[-1]
    for c in range(len(places)):
        offset = load(places, own + c * stride) - load(others, first + c * other_stride)
        square = square + offset * offset
    power = rough_powers(square, b)
    factor = quotients(power if attracts else one, square * (one + power))
    for c in range(len(places)):
        offset = load(places, own + c * stride) - load(others, first + c * other_stride)
        store(sums, c * GROUP, load(sums, c * GROUP) + offset * factor)


@compiled
def _epoch(
    scratch: np.ndarray,
    places: np.ndarray,
    edges: np.ndarray,
    b: float,
    repulsion: float,
    negatives: int,
    momentum: float,
    rate: float,
    epoch: int,
    seed: int,
    velocity: np.ndarray,
    moved: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """`scratch` holds the places at the far ends of a group's edges, then its push and its pull."""
    n, turns, width = edges.shape[1], len(edges) // EDGES_PER_EPOCH, len(places)
    push, pull, key = scratch[EDGES_PER_EPOCH], scratch[EDGES_PER_EPOCH + 1], _scramble(epoch, seed)
    for group in range(start, stop):
        own = group * GROUP
        for c in range(width):
            store(push, c * GROUP, splat(0.0))
            store(pull, c * GROUP, splat(0.0))
            for edge in range(EDGES_PER_EPOCH):
                ends = edges[epoch % turns + edge * turns]
                for lane in range(GROUP):
                    end = ends[np.uint64(min(own + lane, n - 1))]
                    scratch[edge, c, lane] = places[c, np.uint32(end)]
        state = _scramble(group, key)
        for _ in range(negatives):
            state = (state * 747796405 + 2891336453) & _WORD
            _add_force(places, own, places, state * n >> 32, splat(b), False, push)
        for edge in range(EDGES_PER_EPOCH):
            _add_force(places, own, scratch, edge * width * GROUP, splat(b), True, pull)
        for c in range(width):
            at = own + c * places.shape[1]
            force = splat(repulsion) * load(push, c * GROUP) - load(pull, c * GROUP)
            speed = splat(momentum) * load(velocity, at) + splat(rate) * force
            store(velocity, at, speed)
            store(moved, at, load(places, at) + speed)
