"""Embeddings to clusters in one call. `benchmarks.auto_quality` scores the clusters."""

from functools import partial

import numpy as np

from benchmarks.datasets import Dataset, embeddings
from benchmarks.rows import OURS, Answer, Contender, Problem, Record, Row
from benchmarks.workspace import Array, Workspace


def rows(device: str) -> list[Row]:
    """Return the rows for this device."""
    contenders = [Contender(OURS, "gpuclust", partial(_auto, device=device), compiles=True)]
    if device == "cpu":
        contenders.append(Contender("EVoC", "evoc", _evoc, compiles=True))
    sizes = (41_000, 400_000) if device == "cpu" else (1_000_000,)
    return [Row("auto", Dataset(embeddings, n, 384), "defaults", _pose, contenders) for n in sizes]


def _pose(space: Workspace, data: Dataset) -> Problem:
    return Problem({}, _count)


def _count(answer: Answer) -> Record:
    """No answer is wrong as such."""
    labels = answer["labels"]
    score = f"{labels.max() + 1} clusters, {np.mean(labels < 0):.0%} noise"
    return {"checked": 0, "wrong": 0, "score": score}


def _auto(X: Array, device: str) -> Answer:
    from gpuclust import AutoCluster

    return {"labels": AutoCluster(device=device).fit_predict(X)}


def _evoc(X: Array) -> Answer:
    from evoc import EVoC

    return {"labels": EVoC().fit_predict(X)}
