"""Seeded tables with and without clusters, on which `benchmarks.tuning_quality` scores tuning."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

Labelled = tuple[Any, ...]
"""A name, rows and their classes."""
Draw = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]


def _mixed(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    draws = list((DEVELOPMENT | HELD_OUT).values())[:-1]
    chosen = rng.integers(len(draws), size=shape[1])
    return np.hstack([draws[i](rng, (shape[0], 1)) for i in chosen])


DEVELOPMENT: dict[str, Draw] = {
    "uniform": lambda rng, s: rng.random(s),
    "Gaussian": lambda rng, s: rng.normal(size=s),
    "correlated": lambda rng, s: rng.normal(size=s) + rng.normal(0, rng.uniform(1, 9), (s[0], 1)),
    "log-normal": lambda rng, s: rng.lognormal(0, rng.uniform(0.3, 1.5), s),
    "Student's t": lambda rng, s: rng.standard_t(3, s),
    "uniform integers": lambda rng, s: rng.integers(rng.choice([3, 5, 10, 60, 500], s[1]), size=s),
}
"""The families without clusters on which the rules were chosen."""
HELD_OUT: dict[str, Draw] = {
    "exponential": lambda rng, s: rng.exponential(size=s),
    "Pareto": lambda rng, s: rng.pareto(2, s),
    "triangular": lambda rng, s: rng.triangular(0, rng.random(), 1, s),
    "rotated uniform": lambda rng, s: rng.random(s) @ rng.normal(size=(s[1], s[1])),
    "Poisson counts": lambda rng, s: rng.poisson(10 ** rng.uniform(0, 2, s[1]), s),
    "rounded Gaussian": lambda rng, s: rng.normal(0, rng.uniform(1, 20), s).round(),
    "mixed columns": _mixed,
}
"""The families without clusters that only score them."""


def cloud(draw: Draw, seed: int, most_rows: int = 3000) -> np.ndarray:
    """Return 30 or more rows of 1 to 50 columns, whose units are up to 10,000-fold apart."""
    rng = np.random.default_rng(seed)
    n = round(math.exp(rng.uniform(math.log(30), math.log(most_rows))))
    width = int(rng.choice([1, 2, 2, 2, 3, 3, 5, 10, 20, 50]))
    return draw(rng, (n, width)) * 10 ** (rng.choice([0, 1, 2, 4]) * rng.random(width))


def shapes(folder: str) -> Iterator[Labelled]:
    """Yield the labelled sets in this folder of GPUCLUST_DATA, if there are any."""
    for path in sorted(Path(os.environ.get("GPUCLUST_DATA", ""), folder).glob("*.csv")):
        table = np.genfromtxt(path, delimiter=",", names=True)
        columns = [table[name] for name in table.dtype.names or () if name.startswith("x")]
        yield path.stem, np.column_stack(columns), table["labels0"]


def curves(seed: int) -> Iterator[Labelled]:
    """Yield one set of each kind whose clusters only DBSCAN can find."""
    rng = np.random.default_rng(seed)
    yield "rings", *datasets.make_circles(1500, factor=0.5, noise=0.05, random_state=seed)
    yield "moons", *datasets.make_moons(1500, noise=0.08, random_state=seed)
    arm, turn = rng.integers(3, size=3000), np.sqrt(rng.uniform(4, 64, 3000))
    spirals = turn * np.exp(1j * (turn + arm * 2 * np.pi / 3))
    yield "spirals", np.c_[spirals.real, spirals.imag] + rng.normal(0, 0.15, (3000, 2)), arm


def blobs(seed: int) -> Iterator[Labelled]:
    """Yield one set of each kind with round clusters."""
    rng = np.random.default_rng(seed)

    def make(n: int, width: int, centers: int, spread: Any) -> Any:
        return datasets.make_blobs(n, width, centers=centers, cluster_std=spread, random_state=seed)

    yield "3 blobs, 60 rows", *make(60, 3, 3, 1)
    yield "3 blobs, 1 column", *make(300, 1, 3, 0.3)
    yield "4 blobs, 50 columns", *make(400, 50, 4, 6)
    yield "5 unequal blobs", *make(1500, 3, 5, [0.1, 0.2, 0.4, 0.8, 1.6])
    X, y = make(1500, 2, 5, 0.4)
    yield "5 blobs in noise", np.r_[X, rng.uniform(-11, 11, (400, 2))], np.r_[y, [-1] * 400]
    X, y = make(600, 3, 5, 1)
    yield "5 blobs, rounded", X.round(), y
    yield "12 blobs, 10 columns", *make(1500, 10, 12, 1)
    yield "15 blobs", *make(450, 3, 15, 0.2)
    yield "40 blobs", *make(1200, 5, 40, 0.4)
