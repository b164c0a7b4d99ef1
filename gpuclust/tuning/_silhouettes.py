"""The silhouettes of many labellings, from all rows or from one sample of them."""

from typing import Any

import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.parameters import check_integer
from gpuclust.metrics import silhouette_scores
from gpuclust.metrics._space import sample_of


def read_sample_size(sample_size: Any) -> int | None:
    """Return None, or a number of rows that can have a silhouette."""
    return None if sample_size is None else check_integer("sample_size", sample_size, 3)


def sample_rows(n: int, size: int) -> np.ndarray:
    """Return at most `size` ascending rows, the same on every call."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, size), replace=False))


def silhouettes(
    X: Any, labellings: list[Array], sample_size: int | None, **options: Any
) -> tuple[list[float], list[str]]:
    """Return the scores, and a note if they come from a sample. `options` are the scorer's."""
    n, notes = len(labellings[0]), []
    if sample_size is not None and sample_size < n:
        notes.append(f"Silhouettes are of a sample of {sample_size:,} of the {n:,} rows.")
        rows = sample_rows(n, sample_size)
        X, labellings = sample_of(read_matrix(X, sparse=True), labellings, rows, options["metric"])
    return silhouette_scores(X, labellings, **options).tolist(), notes
