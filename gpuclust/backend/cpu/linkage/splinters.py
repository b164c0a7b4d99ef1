"""DIANA's splinter groups. Each grows by one point at a time, and threads share the clusters."""

import numpy as np

from gpuclust import progress
from gpuclust.backend.cpu.linkage.dissimilarities import CHUNK, cost_of_pair, measure, plain
from gpuclust.backend.interface.linkage import Dissimilarities
from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.threads import SLICE_TERMS, run_resumable


def find_splinters(
    points: Dissimilarities, starts: np.ndarray, totals: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """See `LinkagePrimitives.find_splinters`."""
    clusters, points = np.flatnonzero(wanted), plain(points)
    budget = SLICE_TERMS // cost_of_pair(points)
    # A point that has moved is infinitely far from the splinter, and so never gains again.
    inward, made = np.zeros(len(totals)), np.zeros(len(wanted), np.int64)

    def work(start: int, stop: int) -> int:
        some, scratch = clusters[start:stop], np.empty(CHUNK)
        finished = _grow(points, starts, some, totals, inward, made, budget, scratch)
        progress.report("splitting", int(made.sum()), len(totals))
        return start + finished

    run_resumable(None, len(clusters), 1 + len(clusters) // 64, work)
    return np.isinf(inward)


@compiled
def _grow(
    points: Dissimilarities,
    starts: np.ndarray,
    clusters: np.ndarray,
    totals: np.ndarray,
    inward: np.ndarray,
    made: np.ndarray,
    budget: int,
    scratch: np.ndarray,
) -> int:
    """Make moves until `budget` pairs are measured, and return the number of clusters finished."""
    for finished in range(len(clusters)):
        cluster = clusters[finished]
        first, last = starts[cluster], starts[cluster + 1]
        while made[cluster] < last - first - 1:
            if budget < 0:
                return finished
            best, gain = _best_move(totals[first:last], inward[first:last], made[cluster], scratch)
            if made[cluster] > 0 and not gain > 0:
                break
            for start in range(first, last, CHUNK):
                out, sums = scratch[: min(CHUNK, last - start)], inward[start:]
                measure(points, first + best, np.int64(start), out)
                for s in range(len(out)):
                    sums[s] += out[s]
            inward[first + best] = np.inf
            made[cluster] += 1
            budget -= last - first
    return len(clusters)


@inlined
def _best_move(
    totals: np.ndarray, inward: np.ndarray, made: int, scratch: np.ndarray
) -> tuple[int, float]:
    """Return the first point whose mean distance to the rest most exceeds that to those moved."""
    best, gain, rest, moved = 0, -np.inf, len(totals) - made - 1, max(made, 1)
    for start in range(0, len(totals), CHUNK):
        gains, sums = scratch[: min(CHUNK, len(totals) - start)], inward[start:]
        whole = totals[start:]
        for s in range(len(gains)):
            gains[s] = (whole[s] - sums[s]) / rest - sums[s] / moved
        for s in range(len(gains)):
            if gains[s] > gain:
                best, gain = start + s, gains[s]
    return best, gain
