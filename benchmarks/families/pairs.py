"""Pairs of rows at a cosine similarity of at least 0.9, and deduplication at that similarity."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import reference
from benchmarks.datasets import Dataset, load, near_copies
from benchmarks.families.neighbors import BARE_PRODUCT, EMBEDDINGS
from benchmarks.rows import OURS, Answer, Contender, Problem, Record, Row
from benchmarks.workspace import Array, Workspace

SIMILARITY = 0.9


def rows(device: str) -> list[Row]:
    """Return the rows for this device."""
    listing = [Contender(OURS, "gpuclust", partial(_pairs, device=device), compiles=True)]
    dropping = [Contender(OURS, "gpuclust", partial(_deduplicate, device=device), compiles=True)]
    if device == "cpu":
        n, inputs = 40_000, EMBEDDINGS
        listing += [BARE_PRODUCT, Contender("faiss", "faiss", _faiss)]
    else:
        n, inputs = 1_000_000, [Dataset(near_copies, size, 384) for size in (10**6, 10**7)]
    listing.append(Contender("PyTorch", "torch", _torch, "torch"))
    crowded = [Dataset(near_copies, n, 384), Dataset(copies, 1_000_000, 384)]
    return [
        *(Row("pairs", data, "cos0.9", partial(_pose, check_pairs), listing) for data in inputs),
        *(Row("dedup", data, "cos0.9", partial(_pose, check_kept), dropping) for data in crowded),
    ]


def copies(space: Workspace, n: int, d: int) -> Array:
    """One row, `n` times."""
    return space.xp.tile(near_copies(space, 1, d), (n, 1))


def check_pairs(space: Workspace, X: Array, answer: Answer) -> Record:
    """Count the rows whose list of later rows lacks one, repeats one or has one too many."""
    n, checked = len(X), reference.affordable_rows(space, len(X), X)
    i, j = _near(space, X, checked, np.arange(n))
    expected = (i * n + j)[i < j]
    listed = (answer["i"].astype(np.int64) * n + answer["j"])[np.isin(answer["i"], checked)]
    distinct, times = np.unique(listed, return_counts=True)
    wrong = np.union1d(np.setxor1d(expected, distinct) // n, distinct[times > 1] // n)
    return {"checked": len(checked), "wrong": len(wrong), "pairs": len(answer["i"])}


def check_kept(space: Workspace, X: Array, answer: Answer) -> Record:
    """Count the rows whose representative is not the first kept row near them, or comes later."""
    given = answer["representative"]
    kept = np.flatnonzero(given == np.arange(len(X)))
    checked = reference.affordable_rows(space, len(X), X)
    first = np.full(len(X), len(X))
    np.minimum.at(first, *_near(space, X, checked, kept))
    wrong = (given != first) | (given > np.arange(len(X)))
    return {"checked": len(checked), "wrong": int(wrong[checked].sum()), "kept": len(kept)}


def _near(
    space: Workspace, X: Array, queries: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return both ends of each similar pair. Only a million points are in float64 at once."""

    def units(rows: np.ndarray) -> Array:
        wide = space.asarray(X[space.asarray(rows)], space.xp.float64)
        return wide / (wide * wide).sum(1)[:, None] ** 0.5

    asked, ends = units(queries), []
    for part in np.array_split(points, 1 + len(points) // 10**6):
        found = reference.pairs_within(space, asked, units(part), 2 * (1 - SIMILARITY))
        ends.append([queries[found.query], part[found.point]])
    i, j = np.concatenate(ends, axis=1)
    return i, j


def _pose(check: Callable[..., Record], space: Workspace, data: Dataset) -> Problem:
    return Problem({"similarity": SIMILARITY}, partial(check, space, load(space, data)))


def _pairs(X: Array, similarity: float, device: str) -> Answer:
    from gpuclust import pairs_within

    return pairs_within(X, 1 - similarity, metric="cosine", device=device)._asdict()


def _deduplicate(X: Array, similarity: float, device: str) -> Answer:
    from gpuclust import deduplicate

    return deduplicate(X, 1 - similarity, "cosine", device=device)._asdict()


def _faiss(X: Array, similarity: float) -> Answer:
    import faiss

    index: Any = faiss.IndexFlatIP(X.shape[1])  # the rows have length 1
    index.add(X)
    bounds, products, j = index.range_search(X, similarity)
    i = np.arange(len(X)).repeat(np.diff(bounds.astype(np.int64)))
    return {"i": i[i < j], "j": j[i < j], "distance": 1 - products[i < j]}


def _torch(X: Array, similarity: float) -> Answer:
    """Multiply only the tiles on and above the diagonal."""
    import torch

    side, found = 2**15 if X.is_cuda else 2**11, []
    for top in range(0, len(X), side):
        for left in range(top, len(X), side):
            products = X[top : top + side] @ X[left : left + side].T
            rows = torch.where(products.amax(1) >= similarity)[0]
            row, j = torch.where(products[rows] >= similarity)
            found.append((top + rows[row], left + j, 1 - products[rows[row], j]))
    i, j, distance = (torch.cat(part) for part in zip(*found, strict=True))
    return {"i": i[i < j], "j": j[i < j], "distance": distance[i < j]}
