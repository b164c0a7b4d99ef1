"""DBSCAN on Dask."""

import copy
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
from distributed import futures_of

import gpuclust
from gpuclust.algorithms.density.blockwise_dbscan import OUTCOME, dbscan
from gpuclust.backend.interface import Array, Backend
from gpuclust.dask._arrays import like
from gpuclust.dask._base import OnDask
from gpuclust.dask._blocks import spread_out
from gpuclust.execution import effort
from gpuclust.execution.datasets import Dataset
from gpuclust.inputs.arrays import read_matrix, to_host, working_dtype


class DBSCAN(OnDask, gpuclust.DBSCAN):
    """`gpuclust.DBSCAN` for Dask arrays, with the same parameters. `device` is each worker's.

    The labels are those of one machine, however the array is chunked. No task holds more than two
    blocks' worth of rows, whatever `eps` is. The metric "precomputed" is not available.

    `labels_`, `core_sample_indices_` and `components_` are Dask arrays. `predict` runs on the
    cluster, and is lazy for a Dask array.
    """

    _local = gpuclust.DBSCAN

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster a Dask array, as `gpuclust.DBSCAN.fit` does."""
        metric, limit, min_samples = self._read_parameters()
        X = self._read(X, fitting=True)
        data = Dataset(X, metric.within(limit), sample_weight)
        with spread_out(data, self.device, effort.metric_search(metric, len(X), X)) as job:
            blocks = job.blocks
            handles = dbscan(blocks, metric.p, limit, min_samples)
            counts = blocks.gather([blocks.submit(i, _n_core, h) for i, h in enumerate(handles)])
            outcome = blocks.as_array(handles, OUTCOME)

        def of_cores(array: da.Array) -> da.Array:
            # Unlike indexing by a mask, this knows the sizes of its chunks.
            axes = tuple(range(array.ndim))
            return da.blockwise(
                *(_select, axes, array, axes, outcome, (0,)),
                adjust_chunks={0: tuple(counts)},
                meta=array._meta,
            )

        labels = outcome["label"].astype(np.int64)
        self.labels_ = blocks.like_rows(labels)
        self.core_sample_indices_ = like(X, of_cores(da.arange(len(X), chunks=outcome.chunks)))
        # Computed now, since X may be read from an array or a file that changes after the fit.
        self.components_ = of_cores(blocks.aligned(X)).astype(working_dtype(X)).persist()
        blocks.wait(futures_of(self.components_))
        self._core_labels, self._metric, self._limit = of_cores(labels), metric, limit
        self.device_ = blocks.device_name
        return self

    def predict(self, X: Any) -> Array:
        """Give each row the lowest-numbered cluster with a core point within `eps`, or -1."""
        if not isinstance(getattr(self, "components_", None), da.Array):  # as after unpickling
            return self._by_chunk("predict", X, np.int64)
        if not isinstance(X, da.Array):
            return self.predict(da.from_array(read_matrix(X), chunks=("auto", -1))).compute()
        X = self._read(X, fitting=False)
        found = da.blockwise(
            *(partial(_lowest, self._local_copy()), "qc"),
            *(X, "qd", self.components_, "cd", self._core_labels, "c"),
            adjust_chunks={"c": 1},
            align_arrays=False,
            concatenate=True,
            meta=np.empty((0, 0), np.uint64),
        )
        # Dask's own `min` fails on chunks without rows.
        lowest = da.reduction(found, np.min, np.min, axis=1, dtype=np.uint64)
        return like(X, lowest.astype(np.int64))


def _n_core(backend: Backend, outcome: np.ndarray) -> int:
    return int(np.count_nonzero(outcome["core"]))


def _select(chunk: Array, outcome: np.ndarray) -> Array:
    return chunk[np.flatnonzero(outcome["core"])]


def _lowest(model: gpuclust.DBSCAN, queries: Array, cores: Array, labels: np.ndarray) -> np.ndarray:
    """Predict from one chunk of core points. Unsigned, noise loses against every cluster."""
    if len(queries) == 0:
        return np.empty((0, 1), np.uint64)
    model = copy.copy(model)
    model.components_, model.labels_ = cores, labels
    model.core_sample_indices_ = np.arange(len(labels))
    return to_host(model.predict(queries)).astype(np.uint64)[:, None]
