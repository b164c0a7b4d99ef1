"""The silhouette on Dask."""

from typing import Any

import dask
import numpy as np
from sklearn.utils import check_random_state

from gpuclust import metrics
from gpuclust.algorithms.blocks import Blocks, Handle
from gpuclust.algorithms.distances.blockwise_silhouette import silhouette
from gpuclust.algorithms.distances.validity import UndefinedScoreError
from gpuclust.backend.interface import Array, Backend
from gpuclust.dask._arrays import read_column, read_rows
from gpuclust.dask._blocks import spread_out
from gpuclust.execution import effort
from gpuclust.execution.datasets import Dataset
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.incomplete import is_noise
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.parameters import InputError, check_choice, check_integer
from gpuclust.metrics._labels import NOISE_POLICIES, read_labels


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    noise: str = "cluster",
    device: str = "auto",
    **metric_params: Any,
) -> float:
    """Return `gpuclust.metrics.silhouette_score` of a Dask array, within 1e-6.

    Takes O(n_samples**2 * n_features) time, shared among the workers, and memory that grows with
    the rows alone. `labels` may be a Dask array with any chunks.

    `sample_size` brings that many rows to this process and scores them here. They are not those
    that one machine draws for `random_state`. The metric "precomputed" is not available.
    """
    chosen = read_metric(metric, metric_params=metric_params)
    check_choice("noise", noise, NOISE_POLICIES)
    X = read_rows(X)
    labels = read_column(labels, "labels", X)
    if sample_size is not None:
        size = min(check_integer("sample_size", sample_size, 1), len(X))
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
        rows = np.sort(rng.choice(len(X), size, replace=False))
        sample = dask.compute(X[rows], labels[rows])
        return metrics.silhouette_score(
            *sample, metric=metric, noise=noise, device=device, **metric_params
        )
    if labels.dtype.kind == "O":
        raise InputError("labels has the dtype object. Pass numbers, or text of a fixed width.")
    with spread_out(Dataset(X, chosen), device, effort.distance_sums(X, chosen.p)) as job:
        groups, sizes = _grouping(job.blocks, job.blocks.futures(labels), noise)
        try:
            return silhouette(job.blocks, groups, sizes, chosen.p, chosen.form)
        except UndefinedScoreError as error:
            raise UndefinedScoreError(f"The silhouette is undefined: {error}.") from None


def _grouping(blocks: Blocks, labels: list[Handle], noise: str) -> tuple[list[Handle], np.ndarray]:
    """Number the clusters of all blocks from 0, and return each block's groups and their sizes."""
    found = blocks.gather([blocks.submit(i, _tally, own, noise) for i, own in enumerate(labels)])
    values, counts, n_noise = zip(*found, strict=True)
    distinct, places = np.unique(np.concatenate(values), return_inverse=True)
    sizes = np.bincount(places, np.concatenate(counts)).astype(np.int64)
    firsts = len(sizes) + np.cumsum([0, *n_noise])
    if noise == "singletons":
        sizes = np.append(sizes, np.ones(sum(n_noise), np.int64))
    groups = [
        blocks.submit(i, _groups, own, noise, distinct, int(firsts[i]))
        for i, own in enumerate(labels)
    ]
    return groups, sizes


def _read(labels: Array, noise: str) -> tuple[np.ndarray, np.ndarray]:
    """Return host labels, and the mask of the noise rows that the policy treats specially."""
    host = to_host(read_labels(labels, "A block of labels"))
    if noise == "cluster" or host.dtype.kind not in "if":
        return host, np.zeros(len(host), bool)
    return host, is_noise(host)


def _tally(backend: Backend, labels: Array, noise: str) -> tuple[np.ndarray, np.ndarray, int]:
    host, apart = _read(labels, noise)
    values, counts = np.unique(host[~apart], return_counts=True)
    return values, counts, int(apart.sum())


def _groups(
    backend: Backend, labels: Array, noise: str, distinct: np.ndarray, first_singleton: int
) -> np.ndarray:
    host, apart = _read(labels, noise)
    groups = distinct.searchsorted(host).astype(np.int32)
    groups[apart] = -1 if noise == "exclude" else first_singleton + np.arange(apart.sum())
    return groups
