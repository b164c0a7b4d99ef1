"""k-means on Dask."""

from collections.abc import Callable
from typing import Any, Self

import dask.array as da
import numpy as np
from sklearn.utils import check_random_state

import gpuclust
from gpuclust.algorithms.blocks import Blocks
from gpuclust.algorithms.kmeans import scalable_seeding
from gpuclust.algorithms.kmeans.blockwise_lloyd import BlockLloyd, Labels, host_labels, inertia
from gpuclust.backend import effort
from gpuclust.backend.interface import Array
from gpuclust.dask._arrays import like, read_sample_weight
from gpuclust.dask._base import OnDask
from gpuclust.dask._blocks import spread_out
from gpuclust.inputs.arrays import read_matrix, result_dtype
from gpuclust.inputs.job import Job, to_host
from gpuclust.inputs.metrics import Metric, read_metric


class KMeans(OnDask, gpuclust.KMeans):
    """`gpuclust.KMeans` for Dask arrays, with the same parameters. `device` is each worker's.

    From the same starting centres, labels and centres are those of one machine, bit for bit.
    "k-means++" means its distributed form, k-means||, so a seed gives another start than there.
    A callable `init` receives the Dask array.

    `labels_` is a Dask array on the cluster, and `cluster_centers_` a NumPy array. `predict` and
    `transform` are lazy for Dask arrays, and run in this process for any other.

    An iteration moves O(n_clusters * n_features) bytes for each block of rows.
    """

    _local = gpuclust.KMeans

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres of a Dask array, as `gpuclust.KMeans.fit` does."""
        self._check_parameters()
        metric, n_runs = read_metric(self.metric), self._count_runs()
        X = self._read_rows(X, fitting=True)
        weights, work = read_sample_weight(sample_weight, X), self._fit_work(X, n_runs)
        with spread_out(X, weights, metric, self.device, work) as blocks:
            job = Job(blocks.backend, None)
            lloyd = BlockLloyd(blocks, **self._loop_options())
            start = self._block_starter(job, metric, blocks, X)
            best = lloyd.best(start() for _ in range(n_runs))
            labels = blocks.as_array(blocks.each(host_labels, best.labels), np.int32)
        self.labels_ = like(X, labels.rechunk(X.chunks[:1], method="tasks"))
        self._keep_partition(job, best)
        self.device_ = blocks.device_name
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's nearest centre, as int32."""
        if not isinstance(X, da.Array):
            return super().predict(X)
        return self._by_chunk("predict", X, np.int32)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` under the fitted centres."""
        if not isinstance(X, da.Array):
            return super().score(X, sample_weight=sample_weight)
        X = self._read_rows(X, fitting=False)
        centers = to_host(read_matrix(self.cluster_centers_)).astype(np.float64)
        weights, metric = read_sample_weight(sample_weight, X), read_metric(self._metric_name)
        with spread_out(
            X, weights, metric, self.device, effort.assignment(X, len(centers))
        ) as blocks:
            return -self._objective(inertia(blocks, Labels(centers)))

    def _distances(self, X: Any) -> Array:
        if not isinstance(X, da.Array):
            return super()._distances(X)
        return self._by_chunk("_distances", X, result_dtype(X), self.n_clusters)

    def _block_starter(
        self, job: Job, metric: Metric, blocks: Blocks, X: da.Array
    ) -> Callable[[], Array]:
        k, init, rng = int(self.n_clusters), self.init, check_random_state(self.random_state)

        def start() -> Array:
            if isinstance(init, str) and init == "random":
                return scalable_seeding.random_rows(blocks, k, rng)
            if isinstance(init, str):
                return scalable_seeding.scalable_seeds(
                    blocks, k, rng, spherical=self.metric == "cosine"
                )
            given = init(X, k, random_state=rng) if callable(init) else init
            return self._read_centers(job, metric, given, X.shape[1])

        return start
