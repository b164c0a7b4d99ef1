"""The fuzzy graph of UMAP, and the forces that lay it out. `reference/layout.py` has the formulas.

In an epoch, the rows of a group are the lanes of a vector. An epoch may take less time than waking
a thread, so threads stay in compiled code across epochs, and take numbered tasks in turn: each
epoch's first task completes the places that it reads, and the others move some groups each. A task
is taken only when those that it depends on are done, so no thread waits for one that has no task.
"""

import time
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
from gpuclust.jit.atomics import exchange, fetch, fetch_add
from gpuclust.jit.compiler import compiled, inlined, read_only
from gpuclust.jit.powers import quotients, rough_powers
from gpuclust.jit.threads import SLICE_TERMS, claim_cores, run_slices, slice_size
from gpuclust.jit.vectors import load, splat, store

_WORD = 0xFFFFFFFF
_GROUPS_PER_TASK = 16
_TAKEN, _DONE = 0, 8  # counts of tasks, a cache line apart
_SPINS, _NAP_SECONDS = 100_000, 1e-4
"""After so many looks, the awaited thread has probably lost its core, and this one yields."""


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
    state = np.zeros((3, width, (groups + 1) * GROUP), np.float32)
    state[0, :, :n], counts = places, np.zeros(_DONE + 1, np.int64)
    tasks, pairs = 1 + -(-groups // _GROUPS_PER_TASK), forces.negatives + EDGES_PER_EPOCH
    given = (state, edges, *forces, np.array(rates, np.float64), seed, counts, tasks)

    def work(stop: int, *_: int) -> None:
        scratch = np.zeros((width + 1, pairs, GROUP), np.float32)
        while not _take_tasks(scratch, *given, stop):
            time.sleep(_NAP_SECONDS)

    with claim_cores() as threads:
        threads = min(threads, tasks - 1)
        step = 4 * threads * max(SLICE_TERMS // (_GROUPS_PER_TASK * GROUP * (width + 4) * pairs), 1)
        for _, stop in progress.slices("laying out", tasks * len(rates), step):
            run_slices(None, threads, 1, partial(work, stop))
    return state[len(rates) % 2, :, :n].copy()


@compiled
def _take_tasks(
    scratch: np.ndarray,
    state: np.ndarray,
    edges: np.ndarray,
    b: float,
    repulsion: float,
    fading: float,
    negatives: int,
    momentum: float,
    rates: np.ndarray,
    seed: int,
    counts: np.ndarray,
    tasks: int,
    stop: int,
) -> bool:
    """Return True once all tasks before `stop` are taken, or False after waiting too long.

    `state` holds the places before even epochs, those before odd ones, and the velocities.
    """
    n, spins = edges.shape[1], 0
    while spins < _SPINS:
        task, spins = fetch(counts, _TAKEN), spins + 1
        if task == stop:
            return True
        epoch, part = task // tasks, task % tasks
        ready = fetch(counts, _DONE) >= epoch * tasks + (part > 0)
        if not (ready and exchange(counts, _TAKEN, task, task + 1)):
            continue
        old, new, spins = state[epoch % 2], state[1 - epoch % 2], 0
        if part == 0:
            for c in range(len(old)):
                for lane in range(GROUP):
                    old[c, n + lane] = old[c, lane]
        else:
            first, last = (part - 1) * _GROUPS_PER_TASK, part * _GROUPS_PER_TASK
            forces = b, repulsion, fading, negatives, momentum
            last = min(last, -(-n // GROUP))
            _move(
                scratch, old, edges, forces, rates[epoch], epoch, seed, state[2], new, first, last
            )
        fetch_add(counts, _DONE, 1)
    return False


@inlined
def _summed(scratch: np.ndarray, column: int, first: int, last: int) -> Any:
    """Add up one column of the forces of these pairs."""
    total, pairs = splat(0.0), scratch.shape[1]
    for pair in range(first, last):
        factor = load(scratch, pair * GROUP)
        total = total + load(scratch, ((column + 1) * pairs + pair) * GROUP) * factor
    return total


@inlined
def _move(
    scratch: np.ndarray,
    places: np.ndarray,
    edges: np.ndarray,
    forces: tuple[float, float, float, int, float],
    rate: float,
    epoch: int,
    seed: int,
    velocity: np.ndarray,
    moved: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """For each of a group's pairs, `scratch` holds its factor and then each column's offset.

    Each step has its own short loop over the pairs, so that the processor overlaps many of them.
    """
    n, turns, (width, stride) = edges.shape[1], len(edges) // EDGES_PER_EPOCH, places.shape
    b, repulsion, fading, negatives, momentum = forces
    pairs, key, one = negatives + EDGES_PER_EPOCH, _scramble(epoch, seed), splat(1.0)
    for group in range(start, stop):
        own, lanes = group * GROUP, min(GROUP, n - group * GROUP)
        for c in range(width):
            here, at = load(places, own + c * stride), (c + 1) * pairs * GROUP
            for edge in range(EDGES_PER_EPOCH):
                ends, found = edges[epoch % turns + edge * turns], scratch[c + 1, negatives + edge]
                for lane in range(lanes):
                    found[np.uint64(lane)] = places[c, np.uint32(ends[np.uint64(own + lane)])]
            state = _scramble(group, key)
            for pair in range(negatives):
                state = (state * 747796405 + 2891336453) & _WORD
                store(
                    scratch, at + pair * GROUP, here - load(places, (state * n >> 32) + c * stride)
                )
            for pair in range(negatives, pairs):
                store(scratch, at + pair * GROUP, here - load(scratch, at + pair * GROUP))
            for pair in range(pairs):
                offset = load(scratch, at + pair * GROUP)
                before = load(scratch, pair * GROUP) if c else splat(SOFTENING)
                store(scratch, pair * GROUP, before + offset * offset)
        for pair in range(pairs):
            square = load(scratch, pair * GROUP)
            power = rough_powers(square, splat(b))
            divisor = square * (one + power)
            if pair < negatives:
                factor = quotients(one, divisor * (one + splat(fading) * power))
            else:
                factor = quotients(power, divisor)
            store(scratch, pair * GROUP, factor)
        for c in range(width):
            at = own + c * stride
            push, pull = _summed(scratch, c, 0, negatives), _summed(scratch, c, negatives, pairs)
            force = splat(repulsion) * push - pull
            speed = splat(momentum) * load(velocity, at) + splat(rate) * force
            store(velocity, at, speed)
            store(moved, at, load(places, at) + speed)
