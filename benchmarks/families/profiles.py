"""Describing the clusters of a table, against the group-by that an analyst would write."""

from typing import Any

import numpy as np

from benchmarks.datasets import Dataset, blobs, load
from benchmarks.rows import OURS, Answer, Contender, Problem, Record, Row
from benchmarks.workspace import Array, Workspace

_CLUSTERS = 20
_CATEGORIES = {"region": 12, "plan": 3}


def rows(device: str) -> list[Row]:
    """Return the rows for this device. Profiles are the host's work."""
    contenders = [
        Contender(OURS, "gpuclust.profiles", _gpuclust),
        Contender("pandas", "pandas", _pandas),
    ]
    row = Row("describe", Dataset(blobs, 5_000_000, 8), "mixed", _pose, contenders)
    return [row] if device == "cpu" else []


def _pose(space: Workspace, data: Dataset) -> Problem:
    import pandas as pd

    X, rng = load(space, data).astype(np.float64), np.random.default_rng(0)
    labels = rng.integers(0, _CLUSTERS, data.n)
    frame = pd.DataFrame({f"x{i}": column for i, column in enumerate(X.T)})
    for name, count in _CATEGORIES.items():
        frame[name] = pd.Series([f"{name} {i}" for i in range(count)]).take(labels % count).array
    frame["joined"] = rng.integers(0, 10**9, data.n).astype("datetime64[s]")
    means = np.array([X[labels == label].mean(axis=0) for label in range(_CLUSTERS)])

    def check(answer: Answer) -> Record:
        return {"checked": means.size, "wrong": int((~np.isclose(answer["means"], means)).sum())}

    return Problem({"frame": frame, "labels": labels}, check)


def _gpuclust(X: Array, frame: Any, labels: np.ndarray) -> Answer:
    from gpuclust import describe

    table = sorted(describe(frame, labels).table()[:-1], key=lambda row: row["cluster"])
    return {"means": np.array([[row[f"x{i}"] for i in range(X.shape[1])] for row in table])}


def _pandas(X: Array, frame: Any, labels: np.ndarray) -> Answer:
    """The same means, spreads, shares and periods, though no typical rows."""
    groups = frame.groupby(labels)
    numbers = groups[list(frame.columns[: X.shape[1]])].agg(["mean", "std"])
    for name in _CATEGORIES:
        groups[name].value_counts(normalize=True)
    groups["joined"].agg(["min", "mean", "max"])
    return {"means": numbers.to_numpy()[:, ::2]}
