"""Single queries: an index is built once, and then asked for one row's neighbours at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.datasets import Dataset, embeddings, load
from benchmarks.families.neighbors import check
from benchmarks.rows import OURS, Answer, Contender, Problem, Row
from benchmarks.workspace import Array, Workspace, to_host

QUERIES = 200


def rows(device: str) -> list[Row]:
    """Return the rows for this device."""
    ours = Contender(OURS, "gpuclust", partial(_gpuclust, device=device), compiles=True)
    if device == "cpu":
        data, peer = Dataset(embeddings, 50_000, 384), Contender("faiss", "faiss", _faiss)
    else:
        data, peer = (
            Dataset(embeddings, 1_000_000, 384),
            Contender("cuML", "cuml", _cuml, compiles=True),
        )
    return [Row("queries", data, f"{QUERIES}x1-k10", partial(_pose, k=10), [ours, peer])]


def _pose(space: Workspace, data: Dataset, k: int) -> Problem:
    return Problem({"k": k}, partial(check, space, load(space, data), k))


def _one_by_one(X: Array, search: Callable[[Array], tuple[Array, Array]]) -> Answer:
    found = [to_host(search(X[i : i + 1])[1]) for i in range(QUERIES)]
    return {"neighbors": np.concatenate(found)}


def _gpuclust(X: Array, k: int, device: str) -> Answer:
    from gpuclust.neighbors import NearestNeighbors

    return _one_by_one(X, NearestNeighbors(n_neighbors=k, device=device).fit(X).kneighbors)


def _cuml(X: Array, k: int) -> Answer:
    from cuml.neighbors import NearestNeighbors

    return _one_by_one(X, NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors)


def _faiss(X: Array, k: int) -> Answer:
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return _one_by_one(X, partial(index.search, k=k))
