"""The sweep's data: seeded kinds of any width, and real sets from `GPUCLUST_DATA`."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

GENERATED = ("blobs", "uniform", "duplicates", "offset", "outlier", "frame", "sparse")
_REAL = {
    "headlines": ("text/huffpost_headlines_10k.minilm.f16.npy", 384),
    "shuttle": ("numeric/shuttle_58k_9d.csv.gz", 9),
    "room": ("numeric/room_scan_3d.csv.gz", 3),
    "lidar": ("numeric/lidar_isprs_samp12_utm.csv.gz", 3),
}
KINDS = (*GENERATED, *_REAL)
_NARROWEST_SPARSE = 100


def widths(kind: str, wanted: list[int]) -> list[int]:
    """Return the widths at which a kind is run. A real set has its own, or none if it is absent."""
    if kind in _REAL:
        return [_REAL[kind][1]] if _path(kind).exists() else []
    return [d for d in wanted if kind != "sparse" or d >= _NARROWEST_SPARSE]


def most_rows(kind: str) -> int:
    """Return the rows that a kind can supply."""
    return len(_load(kind)) if kind in _REAL else sys.maxsize


def generate(kind: str, n: int, d: int) -> np.ndarray:
    """Return `n` rows in random order."""
    rng = np.random.default_rng(1)
    if kind in _REAL:
        return rng.permutation(_load(kind))[:n]
    if kind == "uniform":
        return rng.random((n, d), np.float32)
    X = 4 * rng.normal(size=(12, d))[rng.integers(12, size=n)]
    X += rng.normal(size=(n, d))
    if kind == "duplicates":
        return X[rng.integers(n // 20, size=n)]
    if kind == "outlier":
        X[n // 2] = 1e6
    if kind == "sparse":
        X *= rng.random((n, d)) < 0.05
    return X + 1e7 if kind == "offset" else X


def as_given(kind: str, X: np.ndarray) -> Any:
    """Return the rows in the kind's container."""
    if kind == "frame":
        import pandas

        return pandas.DataFrame(X)
    return sparse.csr_matrix(X) if kind == "sparse" else X


def _path(kind: str) -> Path:
    return Path(os.environ.get("GPUCLUST_DATA", ""), _REAL[kind][0])


@cache
def _load(kind: str) -> np.ndarray:
    path = _path(kind)
    if path.suffix == ".npy":
        return np.load(path).astype(np.float32)
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(_REAL[kind][1]))
