"""Streamed k-means against the link: `python -m benchmarks.streaming`. Needs a GPU.

Prints the rate of a plain copy from pinned memory, then that of an iteration from an ordinary array
and from a pinned one. No block stays on the GPU, so each iteration moves every row.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpuclust import KMeans, memory_budget, progress
from gpuclust.backend.cuda import discovery
from gpuclust.backend.cuda.structs import HostBuffer
from gpuclust.backend.cuda.transfers import MAX_THREADS

_PATTERN_ROWS = 2**14


def fill(X: np.ndarray) -> None:
    """Write noise around as many offsets as it takes, faster than drawing every value."""
    rng, starts = np.random.default_rng(0), range(0, len(X), _PATTERN_ROWS)
    noise = rng.standard_normal((_PATTERN_ROWS, X.shape[1]), np.float32)
    offsets = rng.standard_normal((len(starts), X.shape[1]), np.float32) / 2

    def write(start: int, offset: np.ndarray) -> None:
        rows = X[start : start + _PATTERN_ROWS]
        np.add(noise[: len(rows)], offset, out=rows)

    with ThreadPoolExecutor(MAX_THREADS) as pool:
        list(pool.map(write, starts, offsets))


def copy_rate(xp: Any, pinned: np.ndarray) -> float:
    """Return the best of three copies to the GPU, in bytes a second."""
    target, seconds = xp.empty(pinned.shape, pinned.dtype), []
    for _ in range(3):
        began = time.perf_counter()
        target.set(pinned)
        xp.cuda.get_current_stream().synchronize()
        seconds.append(time.perf_counter() - began)
    return pinned.nbytes / min(seconds)


def timed_fit(model: KMeans, X: np.ndarray, budget: int) -> tuple[float, float]:
    """Return the seconds of the median iteration, and of the whole fit."""
    ends: dict[int, float] = {}

    def note(stage: str, done: int, total: int) -> None:
        if stage == "k-means":
            ends.setdefault(done, time.perf_counter())

    began = time.perf_counter()
    with memory_budget(budget), progress.reporting(note):
        model.fit(X)
    return float(np.median(np.diff(list(ends.values())))), time.perf_counter() - began


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.streaming", description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--columns", type=int, default=128)
    parser.add_argument("--clusters", type=int, default=256)
    parser.add_argument("--iterations", type=int, default=10)
    parser.add_argument("--share", type=float, default=0.9, help="the budget over the data's size")
    options = parser.parse_args(argv)
    xp, shape = discovery.open_backend().xp, (options.rows, options.columns)
    plain = np.empty(shape, np.float32)
    pinned = HostBuffer(xp, plain.size, np.float32).values.reshape(shape)
    fill(plain)
    fill(pinned)
    link, budget = copy_rate(xp, pinned), int(options.share * plain.nbytes)
    print(f"{plain.nbytes / 1e9:.2f} GB, budget {budget / 1e9:.2f} GB, copy {link / 1e9:.1f} GB/s")
    start = plain[:: options.rows // options.clusters][: options.clusters].copy()
    model = KMeans(options.clusters, init=start, max_iter=options.iterations, tol=0, device="cuda")
    labels = model.fit_predict(pinned)  # in memory; also compiles most kernels
    with memory_budget(budget):  # compiles the rest, and fills CuPy's pools
        KMeans(**model.get_params() | {"max_iter": 1}).fit(plain)
    for name, X in (("ordinary", plain), ("pinned", pinned)):
        iteration, whole = timed_fit(model, X, budget)
        rate, wrong = X.nbytes / iteration, np.count_nonzero(model.labels_ != labels)
        print(
            f"{name:>8} array: {rate / 1e9:.1f} GB/s in an iteration, {rate / link:.0%} of the "
            f"copy; fit of {model.n_iter_} iterations {whole:.2f} s; {wrong} labels differ",
            flush=True,
        )


if __name__ == "__main__":
    main()
