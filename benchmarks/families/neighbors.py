"""Nearest neighbours of every row, itself included: rows, contenders and check."""

from functools import partial
from itertools import product

import numpy as np

from benchmarks import reference
from benchmarks.datasets import Dataset, anisotropic, embeddings, load, minilm, near_copies
from benchmarks.rows import OURS, Answer, Contender, Problem, Record, Row
from benchmarks.workspace import Array, Workspace, to_host

EMBEDDINGS = [
    Dataset(minilm, 20_000, 384),
    *(Dataset(near_copies, 40_000, width) for width in (96, 384, 768)),
    Dataset(near_copies, 20_000, 1536),
    Dataset(anisotropic, 40_000, 384),
]
"""The kinds on which the CPU's searches are timed beside `bare_product`."""


def bare_product(X: np.ndarray, **unused: float) -> Answer:
    """Multiply all rows by all rows in float32 and keep nothing, in tiles that stay in cache."""
    side = 2048
    tile = np.empty(side * side, np.float32)
    for rows, columns in product(np.array_split(X, -(-len(X) // side)), repeat=2):
        np.matmul(rows, columns.T, out=tile[: len(rows) * len(columns)].reshape(len(rows), -1))
    return {}


BARE_PRODUCT = Contender("float32 product", "numpy", bare_product)


def rows(device: str) -> list[Row]:
    """Return the rows for this device."""
    ours = Contender(OURS, "gpuclust", partial(_gpuclust, device=device), compiles=True)
    if device == "cpu":
        data = Dataset(embeddings, 50_000, 128)
        peers = [
            Contender("scikit-learn", "sklearn.neighbors", _sklearn),
            Contender("faiss", "faiss", _faiss),
        ]
    else:
        data = Dataset(embeddings, 1_000_000, 128)
        peers = [
            Contender("flashlib", "flashlib", _flashlib, "torch", compiles=True),
            Contender("cuML", "cuml", _cuml, compiles=True),
        ]
    torch = Contender("PyTorch", "torch", _torch, "torch")
    found = [Row("knn", data, "k16", partial(_pose, k=16), [ours, *peers, torch])]
    for data in EMBEDDINGS * (device == "cpu"):
        found.append(Row("knn", data, "k15", partial(_pose, k=15), [ours, BARE_PRODUCT, peers[1]]))
    large = Dataset(embeddings, 400_000 if device == "cpu" else 1_000_000, 384)
    cells = Contender(OURS, "gpuclust", partial(_partitioned, device=device), compiles=True)
    exact = Contender("exact search", "gpuclust", ours.run)
    return [*found, Row("knn", large, "partitioned", partial(_pose_recall, k=15), [cells, exact])]


def check(space: Workspace, X: Array, k: int, answer: Answer) -> Record:
    """Count the answered rows whose neighbours are not k nearest ones, in whatever order."""
    checked = reference.affordable_rows(space, len(answer["neighbors"]), X)
    least = reference.nearest_squared(space, X[space.asarray(checked)], X, k)
    given = np.sort(answer["neighbors"][checked].astype(np.int64), axis=1)
    valid = np.clip(given, 0, len(X) - 1)
    query, point = space.asarray(checked.repeat(k)), space.asarray(valid.ravel())
    squared = to_host(reference.squared_distances(space, X, query, X, point)).reshape(-1, k)
    wrong = (np.sort(squared, axis=1) != least) | (given != valid)
    repeated = np.diff(given, axis=1) == 0
    return {"checked": len(checked), "wrong": int((wrong.any(1) | repeated.any(1)).sum())}


def _pose(space: Workspace, data: Dataset, k: int) -> Problem:
    return Problem({"k": k}, partial(check, space, load(space, data), k))


def _pose_recall(space: Workspace, data: Dataset, k: int) -> Problem:
    return Problem({"k": k}, partial(_check_recall, space, load(space, data), k))


def _check_recall(space: Workspace, X: Array, k: int, answer: Answer) -> Record:
    """A search that may miss neighbours is wrong only if it finds under 95% of them."""
    checked = reference.affordable_rows(space, len(X), X)
    least = reference.nearest_squared(space, X[space.asarray(checked)], X, k)
    others = answer["neighbors"][checked, 1:].ravel()
    pairs = space.asarray(checked.repeat(k - 1)), X, space.asarray(others)
    squared = to_host(reference.squared_distances(space, X, *pairs)).reshape(-1, k - 1)
    found = squared <= least[:, -1:]
    wrong = int((~found).any(axis=1).sum()) if found.mean() < 0.95 else 0
    return {"checked": len(checked), "wrong": wrong, "recall": float(found.mean())}


def _answer(distances: Array, neighbors: Array) -> Answer:
    return {"distances": distances, "neighbors": neighbors}


def _gpuclust(X: Array, k: int, device: str) -> Answer:
    from gpuclust import nearest_neighbors

    return _answer(*nearest_neighbors(X, n_neighbors=k, device=device))


def _partitioned(X: Array, k: int, device: str) -> Answer:
    from gpuclust import partitioned_neighbors

    return _answer(*partitioned_neighbors(X, k, device=device)[:2])


def _sklearn(X: Array, k: int) -> Answer:
    from sklearn.neighbors import NearestNeighbors

    return _answer(*NearestNeighbors(n_neighbors=k, n_jobs=-1).fit(X).kneighbors(X))


def _cuml(X: Array, k: int) -> Answer:
    from cuml.neighbors import NearestNeighbors

    return _answer(*NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors(X))


def _faiss(X: Array, k: int) -> Answer:
    import faiss

    return _answer(*faiss.knn(X, X, k))


def _flashlib(X: Array, k: int) -> Answer:
    from flashlib import flash_knn

    return _answer(*flash_knn(X, X, k))


def _torch(X: Array, k: int) -> Answer:
    import torch

    norms = X.square().sum(1)
    blocks = X.split(max(1, (2**30 if X.is_cuda else 2**23) // len(X)))
    found = [torch.addmm(norms, b, X.T, alpha=-2).topk(k, largest=False) for b in blocks]
    partial_squares, neighbors = (torch.cat(part) for part in zip(*found, strict=True))
    return _answer(partial_squares + norms[:, None], neighbors)
