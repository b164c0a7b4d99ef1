"""Time jobs on one and on two Dask workers of one CPU thread, and count the bytes they move."""

import argparse
import json
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.exceptions import ConvergenceWarning

from benchmarks import machine
from gpuclust import progress
from gpuclust.dask import DBSCAN, GaussianMixture, KMeans, silhouette_score

LOOPBACK = "127.0.0.1"
_CHUNKS = 8


@contextmanager
def local_cluster(n_workers: int, **options: Any) -> Iterator[Client]:
    """Start worker processes. Their web servers would listen everywhere unless told not to."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            worker_dashboard_address=f"{LOOPBACK}:0",
            memory_limit=0,
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def blobs(n: int, d: int) -> da.Array:
    """Return 64 overlapping float32 Gaussians, made on the workers."""
    centers, rng = np.random.default_rng(0).normal(size=(64, d)), da.random.default_rng(0)
    which = rng.integers(64, size=n, chunks=n // _CHUNKS)
    means = which.map_blocks(
        centers.__getitem__, new_axis=1, chunks=(which.chunks[0], d), dtype=float
    )
    X = (means + rng.standard_normal((n, d), chunks=means.chunks)).astype(np.float32).persist()
    wait(X)
    return X


def bytes_per_iteration(client: Client, estimator: Any, X: da.Array) -> float:
    """Return the median of what the workers send in one iteration, to each other or the client."""
    sent = []

    def count(stage: str, done: int, total: int) -> None:
        if stage in ("k-means", "mixture"):
            sent.append(sum(client.run(_bytes_sent).values()))

    with progress.reporting(count):
        estimator.fit(X)
    return float(np.median(np.diff(sent)))


def _bytes_sent(dask_worker: Any) -> int:
    return dask_worker.transfer_outgoing_bytes_total


def _kmeans() -> KMeans:
    return KMeans(512, max_iter=30, tol=0, random_state=0, device="cpu")


def _mixture() -> GaussianMixture:
    return GaussianMixture(
        16, init_params="random", max_iter=15, tol=0, random_state=0, device="cpu"
    )


def _dbscan(X: da.Array, eps: float) -> int:
    return int(DBSCAN(eps, min_samples=10, device="cpu").fit(X).labels_.sum().compute())


def _silhouette(X: da.Array) -> float:
    return silhouette_score(X, X[:, :16].argmax(axis=1), device="cpu")


JOBS: dict[str, tuple[int, int, Callable[[da.Array], float]]] = {
    "kmeans": (4_000_000, 64, lambda X: _kmeans().fit(X).inertia_),
    "mixture": (1_000_000, 32, lambda X: _mixture().fit(X).lower_bound_),
    "dbscan-3d": (6_000_000, 3, lambda X: _dbscan(X, 0.05)),
    "dbscan-128d": (120_000, 128, lambda X: _dbscan(X, 13.5)),
    "silhouette": (80_000, 64, _silhouette),
}
"""Rows, columns, and a function whose result must not depend on the number of workers."""


def main(argv: Sequence[str] | None = None) -> int:
    """Return 1 if two workers gave another answer than one."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--size", type=float, default=1.0, help="a factor on all numbers of rows")
    parser.add_argument("--repeats", type=int, default=2, help="the best of these counts (2)")
    parser.add_argument("--output", type=Path, help="a JSON file for the figures")
    options = parser.parse_args(argv)
    warnings.simplefilter("ignore", ConvergenceWarning)
    seconds: dict[str, list[float]] = {name: [] for name in options.jobs}
    answers: dict[str, list[float]] = {name: [] for name in options.jobs}
    for n_workers in (1, 2):
        with local_cluster(n_workers) as client:
            for name in options.jobs:
                took, answer = _time(name, options.size, options.repeats)
                seconds[name].append(took)
                answers[name].append(answer)
                print(f"{name} on {n_workers} worker(s): {took:.2f} s", flush=True)
            traffic = _traffic(client) if n_workers == 2 else {}
    same = {name: math.isclose(one, two) for name, (one, two) in answers.items()}
    print("\n| Job | Input | 1 worker | 2 workers | Speed-up | Same answer |\n" + "|---" * 6 + "|")
    for name, (one, two) in seconds.items():
        shape = f"{int(JOBS[name][0] * options.size):,} x {JOBS[name][1]}"
        print(f"| {name} | {shape} | {one:.1f} s | {two:.1f} s | {one / two:.2f} | {same[name]} |")
    print("\n| Job and rows | Bytes in one iteration |\n|---|---|")
    for name, count in traffic.items():
        print(f"| {name} | {count:,.0f} |")
    if options.output:
        figures = {"size": options.size, "seconds": seconds, "bytes_per_iteration": traffic}
        options.output.write_text(json.dumps(machine.describe("cpu", None) | figures, indent=1))
    return int(not all(same.values()))


def _time(name: str, size: float, repeats: int) -> tuple[float, float]:
    n, d, job = JOBS[name]
    job(blobs(8000, d))  # every worker loads or compiles its loops
    X, times = blobs(int(n * size), d), []
    for _ in range(repeats):
        began = time.perf_counter()
        answer = job(X)
        times.append(time.perf_counter() - began)
    return min(times), answer


def _traffic(client: Client) -> dict[str, float]:
    """Repeat the same rows, since exact sums take more limbs for a wider range of magnitudes."""
    traffic = {}
    for name, make in (("kmeans", _kmeans), ("mixture", _mixture)):
        rows = blobs(30_000, JOBS[name][1])
        for X in (rows, da.concatenate([rows] * 10)):
            traffic[f"{name}, {len(X):,} x {X.shape[1]}"] = bytes_per_iteration(client, make(), X)
    return traffic


if __name__ == "__main__":
    raise SystemExit(main())
