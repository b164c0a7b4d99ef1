"""UMAP in two columns, neighbours included, judged by the neighbours that it keeps.

`benchmarks.umap_quality` measures more, on real data.
"""

from functools import partial

import numpy as np
from scipy.spatial import KDTree

from benchmarks.datasets import Dataset, embeddings, load
from benchmarks.rows import OURS, Answer, Contender, Problem, Record, Row
from benchmarks.workspace import Array, Workspace, to_host

_NEIGHBORS, _SAMPLE = 15, 500


def rows(device: str) -> list[Row]:
    """Return the rows for this device."""
    contenders = [Contender(OURS, "gpuclust", partial(_gpuclust, device=device), compiles=True)]
    if device == "cpu":
        sizes = [10_000, 41_000, 400_000]
        contenders.append(Contender("umap-learn", "umap", _umap_learn, compiles=True))
    else:
        sizes = [1_000_000]
        contenders += [
            Contender("flashlib", "flashlib", _flashlib, "torch", compiles=True),
            Contender("TorchDR", "torchdr", _torchdr, "torch", compiles=True),
            Contender("cuML", "cuml", _cuml, compiles=True),
        ]
    return [Row("umap", Dataset(embeddings, n, 384), "k15", _pose, contenders) for n in sizes]


def check(X: np.ndarray, answer: Answer) -> Record:
    """Count the rows without a finite place, and give the share of a sample's neighbours kept."""
    places = answer["places"]
    record: Record = {"checked": len(X), "wrong": int((~np.isfinite(places).all(axis=1)).sum())}
    if record["wrong"]:
        return record
    sample = np.random.default_rng(0).permutation(len(X))[:_SAMPLE]
    near, kept = KDTree(places).query(places[sample], _NEIGHBORS + 1)[1], []
    for piece in np.array_split(np.arange(len(sample)), 10):
        cosines = X[sample[piece]] @ X.T  # the rows have length 1
        least = np.partition(cosines, -_NEIGHBORS - 1, axis=1)[:, [-_NEIGHBORS - 1]]
        kept.append(np.take_along_axis(cosines, near[piece, 1:], axis=1) >= least)
    return record | {"score": f"{np.vstack(kept).mean():.1%} of neighbours kept"}


def _pose(space: Workspace, data: Dataset) -> Problem:
    return Problem({"k": _NEIGHBORS}, partial(check, to_host(load(space, data))))


def _gpuclust(X: Array, k: int, device: str) -> Answer:
    from gpuclust import UMAP

    return {"places": UMAP(k, random_state=0, device=device).fit_transform(X)}


def _umap_learn(X: Array, k: int) -> Answer:
    from umap import UMAP

    return {"places": UMAP(k, random_state=0, compatibility_layout=False).fit_transform(X)}


def _flashlib(X: Array, k: int) -> Answer:
    from flashlib import flash_umap

    return {"places": flash_umap(X, n_neighbors=k, n_epochs=200)}


def _torchdr(X: Array, k: int) -> Answer:
    from torchdr import UMAP

    return {"places": UMAP(n_neighbors=k, backend=None, device="cuda").fit_transform(X)}


def _cuml(X: Array, k: int) -> Answer:
    from cuml import UMAP

    return {"places": UMAP(n_neighbors=k).fit_transform(X)}
