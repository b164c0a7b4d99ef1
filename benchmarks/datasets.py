"""The inputs: seeded generators, which run on the workspace's device, and real data."""

import os
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.workspace import Array, Workspace


class UnavailableError(Exception):
    """An input that this machine lacks. The message says how to get it."""


class Dataset(NamedTuple):
    """A recipe for `n` rows of `d` columns."""

    make: Callable[[Workspace, int, int], Array]
    n: int
    d: int

    @property
    def name(self) -> str:
        """Such as "embeddings-1Mx384"."""
        unit, suffix = next(u for u in [(10**6, "M"), (10**3, "k"), (1, "")] if self.n % u[0] == 0)
        return f"{self.make.__name__}-{self.n // unit}{suffix}x{self.d}"


@lru_cache(maxsize=1)
def load(space: Workspace, data: Dataset) -> Array:
    """Return the points. The last input is kept, because consecutive rows often share it."""
    return data.make(space, data.n, data.d)


def embeddings(space: Workspace, n: int, d: int) -> Array:
    """Unit rows in overlapping topics and small uneven stories, with a decaying spectrum.

    The constants were fitted to the distances among MiniLM embeddings of 10,000 news headlines.
    """
    rng = np.random.default_rng(0)
    spectrum = np.exp(-2.6 * np.arange(d) / d) / (np.arange(d) + 12.0) ** 0.45
    rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
    mixing = space.asarray(np.sqrt(spectrum / spectrum.sum())[:, None] * rotation, space.xp.float32)
    topics = 0.22 * space.normal(rng, (1, d)) + 0.34 * space.normal(rng, (24, d))
    n_stories = max(1, n // 25)
    stories = topics[_skewed_choice(space, rng, n_stories, len(topics))]
    stories += 0.47 * space.normal(rng, (n_stories, d))
    X = space.xp.empty((n, d), dtype=space.xp.float32, device=space.device)
    step = 2**26 // d
    for start in range(0, n, step):
        size = min(step, n - start)
        block = (0.50 + 0.60 * space.uniform(rng, (size, 1))) * space.normal(rng, (size, d))
        block = (block + stories[_skewed_choice(space, rng, size, n_stories)]) @ mixing
        X[start : start + size] = _unit(block)
    return X


def near_copies(space: Workspace, n: int, d: int) -> Array:
    """`embeddings`, of which every tenth row repeats another at a cosine between 0.8 and 1."""
    rng, X = np.random.default_rng(1), embeddings(space, n, d)
    repeating = X[9::10]
    noise = 0.75 * space.uniform(rng, (len(repeating), 1)) * space.normal(rng, repeating.shape)
    repeating[:] = _unit(X[_skewed_choice(space, rng, len(repeating), n)] + noise / d**0.5)
    return X


def anisotropic(space: Workspace, n: int, d: int) -> Array:
    """`near_copies` in a narrow cone, with a mean cosine of 0.75, as E5's embeddings have.

    A few columns hold much of the common direction.
    """
    common = space.normal(np.random.default_rng(2), (1, d))
    common[0, :: d // 3] = 6
    return _unit(near_copies(space, n, d) + 1.7 * _unit(common))


def minilm(space: Workspace, n: int, d: int) -> Array:
    """Real embeddings of headlines, film reviews and sentences from novels."""
    paths = sorted(Path(os.environ.get("GPUCLUST_DATA", ""), "text").glob("*.minilm.f16.npy"))
    if not paths:
        raise UnavailableError("set GPUCLUST_DATA to the folder with text/*.minilm.f16.npy")
    stored = np.concatenate([np.load(path) for path in paths])[:n, :d]
    return _unit(space.asarray(stored, space.xp.float32))


def blobs(space: Workspace, n: int, d: int) -> Array:
    """100 Gaussians of uneven size and width over the unit cube, and 5% uniform noise."""
    rng = np.random.default_rng(0)
    centers = space.uniform(rng, (100, d))
    widths = (0.1 + 0.1 * space.uniform(rng, (100, 1))) * 100 ** (-1 / d)
    blob = _skewed_choice(space, rng, n, len(centers))
    clustered = centers[blob] + widths[blob] * space.normal(rng, (n, d))
    return space.xp.where(space.uniform(rng, (n, 1)) < 0.05, space.uniform(rng, (n, d)), clustered)


def places(space: Workspace, n: int, d: int) -> Array:
    """Latitude and longitude of GeoNames' populated places, in float64 radians."""
    path = Path(os.environ.get("GPUCLUST_DATA", ""), "geo", "geonames_cities500.csv.gz")
    if not path.exists():
        raise UnavailableError(f"set GPUCLUST_DATA to the folder with geo/{path.name}")
    degrees = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(d), max_rows=n)
    return space.asarray(np.radians(degrees))


def pixels(space: Workspace, n: int, d: int) -> Array:
    """The colours of scikit-learn's two sample photographs, which are full of duplicates."""
    from sklearn.datasets import load_sample_images

    if find_spec("PIL") is None:
        raise UnavailableError("install pillow to read the photographs")
    colors = np.reshape(load_sample_images().images, (-1, d))
    return space.asarray(colors[:: len(colors) // n][:n] / 255, space.xp.float32)


def _unit(X: Array) -> Array:
    return X / (X * X).sum(1)[:, None] ** 0.5


def _skewed_choice(space: Workspace, rng: np.random.Generator, size: int, options: int) -> Array:
    """Draw numbers below `options`, the low ones more often."""
    u = space.asarray(space.uniform(rng, (size,)), space.xp.float64)
    return space.asarray(options * u * (1 + 3 * u) / 4, space.xp.int64)
