"""Clusters of any shape in few dimensions: basins of density, merged until a valley parts them.

Adjacent clusters merge in the order of the evidence that they are two, and the merging stops where
that evidence takes its widest step. Densities are logarithms of inverse radii, which a dimension
turns into logarithms of rows per volume.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gpuclust.algorithms.auto.levels import Levels, around
from gpuclust.hierarchy.basins import basins
from gpuclust.jit.union_find import join

LISTED = 41
"""The neighbours that are read of each row, itself included."""
_NEAR = 10
"""The neighbours that measure density. Twice as many make clusters adjacent."""
_EDGE_SHARE = 0.7
"""The radius at an edge is at least this share of its length."""
_DEPTH, _LINKS, _SIZE, _THIN, _OFFSET = 2.07, 0.96, 0.85, 3.79, 2.57
"""A logistic regression: the log odds that two adjacent clusters belong to different classes."""
_SOFTNESS, _FLOOR = 1.75, -3.0
"""Steps are measured in expit(evidence / this), so that those far from even odds count little.
Steps below the floor count nothing."""
_LEVEL_RATIO = 1.5
_RELIABLE = 2.5
"""The evidence that about 1 in 100 sets without clusters reaches somewhere."""


class _Cluster(NamedTuple):
    """Its rows, its greatest density, and its rows' sums of 1 / dimension, near and far."""

    size: float
    peak: float
    near: float
    far: float


class _Border(NamedTuple):
    """The density of the densest edge between two clusters, and their mutual neighbours."""

    saddle: float
    links: float


class _Tree(NamedTuple):
    """Each row's basin, and the merges: merge i makes cluster `n_basins + i` of a pair."""

    basins: np.ndarray
    pairs: np.ndarray
    evidence: np.ndarray

    @property
    def n_basins(self) -> int:
        return int(self.basins.max()) + 1

    def after(self, merges: int) -> np.ndarray:
        made = np.repeat(self.n_basins + np.arange(merges), 2)
        return join(self.n_basins + merges, self.pairs[:merges].ravel(), made)[0][self.basins]


def dimension(distances: np.ndarray) -> float:
    """Estimate the dimension in which rows lie from their neighbours (Levina and Bickel 2004)."""
    near = distances[:, 1 : _NEAR + 1]
    near = near[near[:, 0] > 0]
    growth = np.log(near[:, -1:] / near[:, :-1]).mean() if near[:, 1:].size else 0.0
    return 1 / float(growth) if growth > 0 else math.inf


def valleys(
    rows: np.ndarray, distances: np.ndarray, copies: np.ndarray, width: int, count: int | None
) -> Levels | None:
    """Cluster points of `width` columns by their lists of neighbours, which begin with themselves.

    Each point stays with the one that `copies` names. With a `count`, the chosen level has as many
    clusters, or more if they do not touch, and the result is None if there are fewer basins.
    """
    tree = _merged(*_basins(rows, distances, width))
    counts = tree.n_basins - np.arange(len(tree.evidence) + 1)
    if count is not None and count > counts[0]:
        return None
    reached = np.maximum.accumulate(np.r_[-np.inf, tree.evidence, np.inf])
    steps = np.where(counts > 1, np.diff(expit(np.maximum(reached, _FLOOR) / _SOFTNESS)), -1)
    steps += 1e-9 / counts  # the coarsest of equals
    chosen = int(steps.argmax()) if count is None else min(counts[0] - count, len(counts) - 1)
    others = []
    for ratio in (_LEVEL_RATIO, 1 / _LEVEL_RATIO):
        for band in (0, 2):
            away = np.log(counts / counts[chosen]) / math.log(ratio) - band
            if (inside := (away >= 1) & (away < 3)).any():
                others.append(tree.after(int(np.where(inside, steps, -2).argmax())))
    strongest = math.inf if counts[-1] > 1 else float(reached[-2])
    reliable = bool(counts[chosen] > 1 and strongest >= _RELIABLE)
    reason = (
        "a gap or a valley of density is deeper than chance makes them"
        if reliable
        else "no gap or valley of density is deeper than chance makes them"
    )
    ordered = around(tree.after(chosen)[copies], [each[copies] for each in others])
    return Levels(*ordered, "valleys", reliable, reason)


def _basins(
    rows: np.ndarray, distances: np.ndarray, width: int
) -> tuple[np.ndarray, list[_Cluster], dict[tuple[int, int], _Border]]:
    """Return each row's basin, the basins, and the borders of those that are adjacent."""
    n = len(rows)
    near, adjacent, far = (min(k, max(n // 4, 2)) for k in (_NEAR, 2 * _NEAR, LISTED - 1))
    distances = np.maximum(distances / (distances.max() or 1), 1e-100)
    density = -np.log(np.square(distances[:, 1 : near + 1]).mean(axis=1)) / 2
    rows, lengths = rows[:, 1 : adjacent + 1], distances[:, 1 : adjacent + 1]
    ends, closeness = np.minimum(density[:, None], density[rows]), -np.log(lengths)
    noise = 1 / (math.sqrt(near) * min(dimension(distances), width))
    saddles = np.minimum(ends, closeness)[:, :near]
    labels = basins(density, rows[:, :near], saddles, noise, min(6, near))

    count, peaks = int(labels.max()) + 1, np.full(labels.max() + 1, -np.inf)
    np.maximum.at(peaks, labels, density)
    growths = (np.bincount(labels, _growth(distances, k)).tolist() for k in (near, far))
    clusters = list(map(_Cluster, np.bincount(labels).tolist(), peaks.tolist(), *growths))

    own, other = labels[:, None], labels[rows]
    crossing, radii = own != other, distances[:, near]
    keys = (np.minimum(own, other) * count + np.maximum(own, other))[crossing]
    keys, border = np.unique(keys, return_inverse=True)
    highest = np.full(len(keys), -np.inf)
    np.maximum.at(highest, border, np.minimum(ends, closeness - math.log(_EDGE_SHARE))[crossing])
    links = np.bincount(border, (lengths <= np.minimum(radii[:, None], radii[rows]))[crossing])
    borders = map(_Border, highest.tolist(), links.tolist())
    return (
        labels,
        clusters,
        dict(zip((divmod(key, count) for key in keys.tolist()), borders, strict=True)),
    )


def _growth(distances: np.ndarray, k: int) -> np.ndarray:
    """Return each row's estimate of 1 / dimension, from its radii at k / 2 and k neighbours."""
    ratios = np.log(distances[:, k] / distances[:, k // 2])
    return np.clip(ratios / (1 / np.arange(k // 2, k)).sum(), 1e-3, 10)


def _evidence(a: _Cluster, b: _Cluster, border: _Border) -> float:
    """Score a deep valley, with few links across it for the size of the smaller cluster.

    Chance breaks a thread more easily than a sheet, so thin clusters need more.
    """
    size = a.size + b.size
    depth = (min(a.peak, b.peak) - border.saddle) * size / (a.near + b.near)
    return (
        _DEPTH * min(depth, 5.0)
        - _LINKS * math.log1p(border.links)
        + _SIZE * math.log(min(a.size, b.size))
        - _THIN * min((a.far + b.far) / size, 1.0)
        - _OFFSET
    )


def _merged(
    labels: np.ndarray, clusters: list[_Cluster], borders: dict[tuple[int, int], _Border]
) -> _Tree:
    """Merge the pair with the least evidence, until no clusters are adjacent."""
    beside: dict[int, dict[int, _Border]] = {each: {} for each in range(len(clusters))}
    heap: list[tuple[float, int, int]] = []

    def connect(a: int, b: int, border: _Border) -> None:
        beside[a][b] = beside[b][a] = border
        heapq.heappush(heap, (_evidence(clusters[a], clusters[b], border), a, b))

    for pair, border in borders.items():
        connect(*pair, border)
    pairs, evidence = [], []
    while heap:
        score, a, b = heapq.heappop(heap)
        if a not in beside or b not in beside:
            continue
        pairs.append((a, b))
        evidence.append(score)
        x, y, new = clusters[a], clusters[b], len(clusters)
        clusters.append(
            _Cluster(x.size + y.size, max(x.peak, y.peak), x.near + y.near, x.far + y.far)
        )
        of_a, of_b, none = beside.pop(a), beside.pop(b), _Border(-math.inf, 0)
        beside[new] = {}
        for other in (of_a | of_b).keys() & beside.keys():
            p, q = of_a.get(other, none), of_b.get(other, none)
            connect(other, new, _Border(max(p.saddle, q.saddle), p.links + q.links))
    return _Tree(labels, np.array(pairs, np.int64).reshape(-1, 2), np.array(evidence))
