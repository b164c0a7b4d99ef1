"""The tasks on which `benchmarks.auto_quality` scores AutoCluster, in a tuning and a held-out half.

The halves were fixed before any score was seen. They share no seed, no file of shapes, and no class
of texts.
"""

import csv
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import scale

Rng = np.random.Generator
Parts = list[np.ndarray]

TEXTS = {
    "headlines": "text/huffpost_headlines_10k.csv",
    "stackoverflow": "topics/stackoverflow_titles_10k.csv",
    "banking": "topics/banking77_queries_10k.csv",
    "googlenews": "topics/googlenews_titles_11k.csv",
}
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "", None),
    "e5": ("intfloat/e5-small-v2", "query: ", 5000),
}
"""Each model, the prefix of its texts, and how many it embeds. E5 took no part in the tuning."""


class Task(NamedTuple):
    """Rows, and one or more reference labellings in which -1 is noise."""

    name: str
    X: np.ndarray
    references: list[np.ndarray]


def shape_files(folder: str) -> list[Task]:
    """Return the labelled sets in this folder of GPUCLUST_DATA, if there are any."""
    tasks = []
    for path in sorted(Path(os.environ.get("GPUCLUST_DATA", ""), folder).glob("*.csv")):
        table = np.genfromtxt(path, delimiter=",", names=True)
        names = table.dtype.names or ()
        X = np.column_stack([table[name] for name in names if name.startswith("x")])
        references = [table[name].astype(int) - 1 for name in names if name.startswith("labels")]
        tasks.append(Task(path.stem, X, references))
    return tasks


def _log_uniform(rng: Rng, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _centers(rng: Rng, k: int, width: int, apart: float) -> np.ndarray:
    """Grow a heap of centres, each at the distance `apart` from its nearest forerunner."""
    centers = np.zeros((1, width))
    while len(centers) < k:
        step = rng.normal(size=width)
        new = rng.choice(centers) + step / np.linalg.norm(step) * apart * rng.uniform(1, 1.3)
        if np.linalg.norm(centers - new, axis=1).min() >= apart:
            centers = np.vstack([centers, new])
    return centers


def _round(rng: Rng, width: int = 2) -> Parts:
    size = _log_uniform(rng, 30, 300)
    centers = _centers(rng, _log_uniform(rng, 2, 40), width, rng.uniform(3.5, 7))
    return [center + rng.normal(size=(size, width)) for center in centers]


def _unequal(rng: Rng, width: int = 2) -> Parts:
    return [
        center
        + rng.normal(size=(_log_uniform(rng, 30, 800), width))
        * rng.uniform(0.3, 1.5, width)
        @ np.linalg.qr(rng.normal(size=(width, width)))[0]
        * rng.uniform(0.4, 1.2)
        for center in _centers(rng, int(rng.integers(2, 9)), width, rng.uniform(4, 7))
    ]


def _plane(points: np.ndarray, rng: Rng, noise: float) -> np.ndarray:
    return np.c_[points.real, points.imag] + rng.normal(0, noise, (len(points), 2))


def _rings(rng: Rng) -> Parts:
    n, noise = _log_uniform(rng, 150, 1200), rng.uniform(0.04, 0.15)
    radii = np.arange(rng.integers(2, 5)) + rng.choice([0, 1])
    return [_plane(r * np.exp(2j * np.pi * rng.random(n)), rng, noise) for r in radii]


def _moons(rng: Rng) -> Parts:
    sizes = _log_uniform(rng, 100, 1000), _log_uniform(rng, 100, 1000)
    X, y = datasets.make_moons(sizes, noise=rng.uniform(0.04, 0.13), random_state=sizes[0])
    return [X[y == 0], X[y == 1]]


def _spirals(rng: Rng) -> Parts:
    arms, n, noise = rng.integers(2, 4), _log_uniform(rng, 200, 1000), rng.uniform(0.03, 0.25)
    turns = np.sqrt(rng.uniform(4, 80, (arms, n)))
    return [
        _plane(turn * np.exp(1j * (turn + 2 * np.pi * arm / arms)), rng, noise)
        for arm, turn in enumerate(turns)
    ]


def _slabs(rng: Rng) -> Parts:
    """Uniform rectangles of unequal density, with narrow gaps between them."""
    parts, left, density = [], 0.0, _log_uniform(rng, 100, 600)
    for _ in range(rng.integers(2, 7)):
        sides = rng.uniform(0.3, 1.2), rng.uniform(1, 2.5)
        n = round(density * math.prod(sides) * rng.uniform(0.6, 1.6))
        parts.append(rng.random((n, 2)) * sides + (left, 0))
        left += sides[0] + rng.uniform(1.5, 4) / math.sqrt(density)
    return parts


def _discs(rng: Rng) -> Parts:
    """Uniform discs that almost touch."""
    n = _log_uniform(rng, 60, 600)
    return [
        center + _plane(np.sqrt(rng.random(n)) * np.exp(2j * np.pi * rng.random(n)), rng, 0.02)
        for center in _centers(rng, int(rng.integers(2, 9)), 2, 1.95)
    ]


def _waves(rng: Rng) -> Parts:
    n, noise = _log_uniform(rng, 100, 1000), rng.uniform(0.03, 0.14)
    along = rng.uniform(0, 6, (rng.integers(2, 6), n))
    return [_plane(x + 1j * (np.sin(x) + 1.2 * i), rng, noise) for i, x in enumerate(along)]


def _lifted(rng: Rng) -> Parts:
    """Curved shapes in a plane that lies askew in more columns."""
    basis = np.linalg.qr(rng.normal(size=(rng.integers(4, 30), 2)))[0].T
    flat = (_rings, _moons)[rng.integers(2)](rng)
    return [part @ basis + rng.normal(0, 0.005, (len(part), basis.shape[1])) for part in flat]


SHAPES: dict[str, Callable[[Rng], Parts]] = {
    "round": _round,
    "unequal": _unequal,
    "rings": _rings,
    "moons": _moons,
    "spirals": _spirals,
    "slabs": _slabs,
    "discs": _discs,
    "waves": _waves,
    "lifted": _lifted,
    "round, 3 columns": lambda rng: _round(rng, 3),
}
TABLES: dict[str, Callable[[Rng], Parts]] = {
    "round, 4 to 10 columns": lambda rng: _round(rng, int(rng.integers(4, 11))),
    "round, 11 to 60 columns": lambda rng: _round(rng, int(rng.integers(11, 61))),
    "unequal, 4 to 10 columns": lambda rng: _unequal(rng, int(rng.integers(4, 11))),
    "unequal, 11 to 60 columns": lambda rng: _unequal(rng, int(rng.integers(11, 61))),
}


def generated(kinds: dict[str, Callable[[Rng], Parts]], held_out: bool, each: int) -> list[Task]:
    """Return `each` sets of every kind. Every third lies in 5% of uniform noise."""
    tasks = []
    for number, (name, make) in enumerate(kinds.items()):
        for seed in range(each):
            rng = np.random.default_rng([held_out, number, seed])
            parts = make(rng)
            X, y = np.vstack(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))
            noise = rng.uniform(X.min(0), X.max(0), (len(X) // 20 * (seed % 3 == 2), X.shape[1]))
            X, y = np.r_[X, noise], np.r_[y, np.full(len(noise), -1)]
            order = rng.permutation(len(X))
            tasks.append(Task(name, X[order], [y[order]]))
    return tasks


def real_tables(held_out: bool) -> list[Task]:
    """Return scikit-learn's tables. Wine is among the files of shapes."""
    digits, digit = datasets.load_digits(return_X_y=True)
    some = (digit >= 5) == held_out
    tasks = [Task("five digits", digits[some], [digit[some]])]
    if held_out:
        X, y = datasets.load_breast_cancer(return_X_y=True)
        return [*tasks, Task("digits", digits, [digit]), Task("breast cancer", scale(X), [y])]
    X, y = datasets.load_iris(return_X_y=True)
    return [*tasks, Task("iris", X, [y])]


def text_subsets(
    name: str, X: np.ndarray, y: np.ndarray, held_out: bool, count: int
) -> Iterator[Task]:
    """Yield tasks of 4 or more among every other class, and 500 or more rows if they have them.

    In every other task the classes are thinned to sizes that fall as 1 / rank.
    """
    own = np.unique(y)[int(held_out) :: 2]
    for seed in range(count):
        rng = np.random.default_rng([held_out, len(own), seed])
        classes = rng.choice(own, _log_uniform(rng, 4, len(own)), replace=False)
        shares = 1 / np.arange(1, len(classes) + 1) ** (seed % 2)
        groups = [rng.permutation(np.flatnonzero(y == each)) for each in classes]
        kept = [
            rows[: max(10, round(len(rows) * s))] for rows, s in zip(groups, shares, strict=True)
        ]
        rows = rng.permutation(np.concatenate(kept))
        rows = rows[: _log_uniform(rng, 500, 4 * max(len(rows), 500))]
        yield Task(name, X[rows], [y[rows]])


def text_sets(model: str, folder: Path) -> list[Task]:
    """Return the texts in GPUCLUST_DATA under one of `MODELS`, embedded once into `folder`."""
    from gpuclust.text import SentenceEmbedder

    tasks, (checkpoint, prefix, most) = [], MODELS[model]
    for name, file in TEXTS.items():
        path = Path(os.environ.get("GPUCLUST_DATA", ""), file)
        if not path.exists():
            continue
        with path.open(newline="", encoding="utf-8") as lines:
            records = list(csv.DictReader(lines))
        numbers: dict[str, int] = {}
        classes = np.array([numbers.setdefault(each["label"], len(numbers)) for each in records])
        if not (saved := folder / f"{name}.{model}.npy").exists():
            folder.mkdir(parents=True, exist_ok=True)
            texts = [prefix + record["text"] for record in records[:most]]
            np.save(saved, SentenceEmbedder(checkpoint).fit_transform(texts))
        tasks.append(Task(name, np.load(saved), [classes[:most]]))
    return tasks


def directions(held_out: bool, seed: int) -> np.ndarray:
    """Return unit rows without clusters: a Gaussian with a falling spectrum, off the origin."""
    rng = np.random.default_rng([held_out, seed])
    n, width = _log_uniform(rng, 100, 3000), _log_uniform(rng, 32, 768)
    X = rng.normal(size=(n, width)) / np.arange(1, width + 1) ** rng.uniform(0, 0.5)
    X += rng.normal(0, X.std() * rng.uniform(0, 2), width)
    return X / np.linalg.norm(X, axis=1, keepdims=True)
