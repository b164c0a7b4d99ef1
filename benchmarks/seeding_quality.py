"""The inertia that k-means reaches from seeds drawn in batches, beside seeds drawn one by one.

Run it as `python -m benchmarks.seeding_quality`, with GPUCLUST_DATA set. The method and its
constants were chosen on the first nine inputs, and the others came afterwards.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits, load_sample_image, make_blobs

from gpuclust import KMeans

SEEDS = 3


def inputs(folder: Path) -> Iterator[tuple[str, np.ndarray, int]]:
    """Yield names, rows and numbers of clusters."""

    def table(name: str, columns: range) -> np.ndarray:
        return np.loadtxt(folder / name, delimiter=",", skiprows=1, usecols=columns)

    yield "headlines", np.load(folder / "text/huffpost_headlines_10k.minilm.f16.npy")[:6000], 600
    for name, spread in ("separate blobs", 1.0), ("touching blobs", 2.5):
        yield name, make_blobs(20_000, 16, centers=600, cluster_std=spread, random_state=0)[0], 600
    yield "pixels", load_sample_image("china.jpg").reshape(-1, 3)[::10], 512
    yield "shuttle", table("numeric/shuttle_58k_9d.csv.gz", range(9))[::3], 600
    yield "reviews", np.load(folder / "text/rt_reviews_5k.minilm.f16.npy"), 1500
    yield "room scan", table("numeric/room_scan_3d.csv.gz", range(3))[::2], 2048
    yield "uniform", np.random.default_rng(0).random((30_000, 8)), 300
    yield "many blobs", make_blobs(30_000, 32, centers=3000, random_state=1)[0], 2000
    rng = np.random.default_rng(1)
    yield "novels", np.load(folder / "text/authors_spooky_5k.minilm.f16.npy"), 300
    yield "digits", load_digits().data, 1200
    yield "places", table("geo/geonames_cities500.csv.gz", range(2))[::4], 4096
    yield "lidar", table("numeric/lidar_isprs_samp12_utm.csv.gz", range(3)), 1000
    yield "heavy tails", rng.standard_t(2, (20_000, 10)), 500
    yield "noise", rng.normal(size=(10_000, 128)), 1000
    yield "uneven blobs", make_blobs(rng.zipf(1.8, 1500).clip(max=500), 64, random_state=2)[0], 1000
    yield "grid", np.indices((150, 150)).reshape(2, -1).T, 900
    yield "random bits", rng.random((8000, 40)) < 0.1, 600


def main() -> None:
    """Print a row for each input."""
    print("| Input | Shape | k | Inertia over that of sequential seeds | Spread of those |")
    print("|---|---|---|---|---|")
    for name, X, k in inputs(Path(os.environ["GPUCLUST_DATA"])):
        batched, sequential = (
            [
                KMeans(k, init=init, max_iter=20, random_state=s).fit(X).inertia_
                for s in range(SEEDS)
            ]
            for init in ("k-means++", "sequential-k-means++")
        )
        usual = np.mean(sequential)
        change, spread = np.mean(batched) / usual - 1, np.std(sequential, ddof=1) / usual
        print(f"| {name} | {len(X):,} x {X.shape[1]} | {k:,} | {change:+.2%} | {spread:.2%} |")


if __name__ == "__main__":
    main()
