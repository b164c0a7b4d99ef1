"""Grows a splinter in every group of points, one move at a time and the groups side by side."""

import numpy as np

from gpuclust import progress
from gpuclust.backend.cpu.linkage.dissimilarities import RUN, cost_of_pair, measure, plain
from gpuclust.backend.interface.linkage import Dissimilarities
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.threads import SLICE_TERMS, run_resumable


def find_splinters(
    points: Dissimilarities, starts: np.ndarray, totals: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """See `LinkagePrimitives.find_splinters`."""
    groups, budget, points = (
        np.flatnonzero(wanted),
        SLICE_TERMS // cost_of_pair(points),
        plain(points),
    )
    # A point that has moved is infinitely far from the splinter, and so never gains again.
    inward, made = np.zeros(len(totals)), np.zeros(len(wanted), np.int64)

    def work(start: int, stop: int) -> int:
        scratch = np.empty(RUN)
        finished = _grow(points, starts, groups[start:stop], totals, inward, made, budget, scratch)
        progress.report("splitting", int(made.sum()), len(totals))
        return start + finished

    run_resumable(None, len(groups), 1 + len(groups) // 64, work)
    return np.isinf(inward)


@compiled
def _grow(
    points: Dissimilarities,
    starts: np.ndarray,
    groups: np.ndarray,
    totals: np.ndarray,
    inward: np.ndarray,
    made: np.ndarray,
    budget: int,
    scratch: np.ndarray,
) -> int:
    """Make moves until `budget` pairs are measured, and return the number of groups finished."""
    for finished in range(len(groups)):
        group = groups[finished]
        first, last = starts[group], starts[group + 1]
        while made[group] < last - first - 1:
            if budget < 0:
                return finished
            best, gain = _best_move(totals[first:last], inward[first:last], made[group], scratch)
            if made[group] > 0 and not gain > 0:
                break
            for start in range(first, last, RUN):
                out, sums = scratch[: min(RUN, last - start)], inward[start:]
                measure(points, first + best, np.int64(start), out)
                for s in range(len(out)):
                    sums[s] += out[s]
            inward[first + best] = np.inf
            made[group] += 1
            budget -= last - first
    return len(groups)


@inlined
def _best_move(
    totals: np.ndarray, inward: np.ndarray, made: int, scratch: np.ndarray
) -> tuple[int, float]:
    """Return the first point whose mean length to the rest most exceeds that to the splinter."""
    best, gain, rest, moved = 0, -np.inf, len(totals) - made - 1, max(made, 1)
    for start in range(0, len(totals), RUN):
        gains, sums = scratch[: min(RUN, len(totals) - start)], inward[start:]
        whole = totals[start:]
        for s in range(len(gains)):
            gains[s] = (whole[s] - sums[s]) / rest - sums[s] / moved
        for s in range(len(gains)):
            if gains[s] > gain:
                best, gain = start + s, gains[s]
    return best, gain
