"""k-means: its rows, its contenders, and a check that each label names the nearest centre."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import reference
from benchmarks.datasets import Dataset, embeddings, load, pixels
from benchmarks.rows import OURS, Answer, Contender, Problem, Record, Row
from benchmarks.workspace import Array, Workspace, to_host


def rows(device: str) -> list[Row]:
    """Return the rows for this device: each input from given centres, then with seeding."""
    ours = Contender(OURS, "gpuclust", partial(_gpuclust, device=device), compiles=True)
    torch = Contender("PyTorch", "torch", _torch, "torch")
    if device == "cpu":
        inputs = [
            (Dataset(pixels, 546_560, 3), 64, 20),
            (Dataset(embeddings, 100_000, 384), 256, 20),
            (Dataset(embeddings, 40_000, 384), 4096, 20),
            (Dataset(embeddings, 40_000, 1536), 1024, 20),
        ]
        seeding = [ours, Contender("scikit-learn", "sklearn.cluster", _sklearn)]
        fastest = Contender("faiss", "faiss", _faiss)
    else:
        inputs = [
            (Dataset(embeddings, 1_000_000, 64), 64, 30),
            (Dataset(embeddings, 10_000_000, 128), 4096, 20),
        ]
        seeding = [ours, Contender("cuML", "cuml", _cuml, compiles=True)]
        fastest = Contender(
            "flashlib", "flashlib", _flashlib, "torch", compiles=True, finish=_flashlib_relabel
        )
    made = []
    for data, k, steps in inputs:
        fields = {"given": [*seeding, fastest, torch], "seeded": seeding}
        if device == "cpu" and k > 1000:  # scikit-learn takes minutes to draw so many seeds
            fields["seeded"] = [ours]
        if device == "cpu" and data.d >= 384:  # SuperKMeans cannot be given a start
            fields["random"] = [ours, Contender("SuperKMeans", "superkmeans", _superkmeans)]
        for start, field in fields.items():
            pose = partial(_pose, k=k, steps=steps, start=start)
            made.append(Row("kmeans", data, f"k{k}-{start}", pose, field))
    return made


def check(space: Workspace, X: Array, answer: Answer) -> Record:
    """Count the rows that are nearer to another of the answer's centres than to their own.

    The mean squared distance shows whether the centres themselves are any good.
    """
    centers = space.asarray(answer["centers"], space.xp.float64)
    checked = reference.affordable_rows(space, len(X), centers)
    on_device = space.asarray(checked)
    least = reference.nearest_squared(space, X[on_device], centers, 1)[:, 0]
    labels = answer["labels"][checked].astype(np.int64)
    valid = np.clip(labels, 0, len(centers) - 1)
    own = to_host(reference.squared_distances(space, X, on_device, centers, space.asarray(valid)))
    return {
        "checked": len(checked),
        "wrong": int(np.count_nonzero((own != least) | (labels != valid))),
        "mean_squared_distance": float(least.mean()),
        "iterations": int(answer["iterations"]),
    }


def _pose(space: Workspace, data: Dataset, k: int, steps: int, start: str) -> Problem:
    X, k = load(space, data), min(k, data.n // 8)  # which only binds on a shrunk input
    init: Array = "random" if start == "random" else "k-means++"
    if start == "given":
        # Equal centres would leave one empty, and each library refills it differently.
        sample = to_host(X[space.asarray(reference.sample_rows(data.n, 4 * k))])
        init = np.random.default_rng(0).permutation(np.unique(sample, axis=0))[:k]
    return Problem({"k": k, "init": init, "steps": steps}, partial(check, space, X))


def _fit(estimator: type, X: Array, k: int, init: Array, steps: int, **more: object) -> Answer:
    settings = {"n_init": 1, "tol": 0.0, "random_state": 0} | more
    model = estimator(n_clusters=k, init=init, max_iter=steps, **settings).fit(X)
    return {"labels": model.labels_, "centers": model.cluster_centers_, "iterations": model.n_iter_}


def _gpuclust(X: Array, k: int, init: Array, steps: int, device: str) -> Answer:
    from gpuclust import KMeans

    return _fit(KMeans, X, k, init, steps, device=device)


def _sklearn(X: Array, k: int, init: Array, steps: int) -> Answer:
    from sklearn.cluster import KMeans

    return _fit(KMeans, X, k, init, steps)


def _cuml(X: Array, k: int, init: Array, steps: int) -> Answer:
    from cuml.cluster import KMeans

    return _fit(KMeans, X, k, init, steps, tol=1e-30)  # it wants a positive tolerance


def _faiss(X: Array, k: int, init: Array, steps: int) -> Answer:
    import faiss

    model: Any = faiss.Kmeans(
        X.shape[1], k, niter=steps, min_points_per_centroid=1, max_points_per_centroid=len(X)
    )
    model.train(X, init_centroids=init)
    return {"labels": model.assign(X)[1], "centers": model.centroids, "iterations": len(model.obj)}


def _superkmeans(X: Array, k: int, init: Array, steps: int) -> Answer:
    from superkmeans import SuperKMeans

    whole = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X), "hierarchical": False}
    model = SuperKMeans(k, X.shape[1], iters=steps, early_termination=False, **whole)
    centers = model.train(X)
    return {"labels": model.assign(X, centers), "centers": centers, "iterations": steps}


def _torch(X: Array, k: int, init: Array, steps: int) -> Answer:
    import torch

    def assign(centers: Array) -> Array:
        norms = centers.square().sum(1)
        blocks = X.split((2**28 if X.is_cuda else 2**20) // k)
        return torch.cat([torch.addmm(norms, b, centers.T, alpha=-2).argmin(1) for b in blocks])

    centers = torch.tensor(init, device=X.device)
    for _ in range(steps):
        labels = assign(centers)
        sizes = torch.bincount(labels, minlength=k)[:, None]
        sums = torch.zeros_like(centers).index_add_(0, labels, X)
        centers = torch.where(sizes > 0, sums / sizes, centers)
    return {"labels": assign(centers), "centers": centers, "iterations": steps}


def _flashlib(X: Array, k: int, init: Array, steps: int) -> Answer:
    from flashlib import flash_kmeans

    start = X.new_tensor(init)  # a copy, since flashlib overwrites it
    labels, centers, iterations = flash_kmeans(
        X, k, max_iters=steps, tol=0.0, init_centroids=start, backend="triton"
    )
    return {"labels": labels, "centers": centers, "iterations": iterations}


def _flashlib_relabel(X: Array, answer: Answer) -> Answer:
    """Assign once more: flashlib's labels belong to the centres before its last update."""
    centers = to_host(answer["centers"])
    return answer | {"labels": _flashlib(X, len(centers), centers, 1)["labels"]}
