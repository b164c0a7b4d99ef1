"""k-means on Dask."""

from typing import Any

import dask.array as da
import numpy as np

import gpuclust
from gpuclust.backend.interface import Array
from gpuclust.dask._base import OnDask
from gpuclust.inputs.arrays import result_dtype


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

    def predict(self, X: Any) -> Array:
        """Return each row's nearest centre, as int32."""
        return self._by_chunk("predict", X, np.int32)

    def _distances(self, X: Any) -> Array:
        dtype = result_dtype(X) if isinstance(X, da.Array) else None
        return self._by_chunk("_distances", X, dtype, self.n_clusters)
