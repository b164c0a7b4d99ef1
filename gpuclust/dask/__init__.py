"""Clustering of Dask arrays on many GPUs and machines, through the current `distributed.Client`.

The algorithms run on any `gpuclust.algorithms.blocks.Blocks`. This package gives them their blocks,
as futures on the workers, and wraps them in the estimators' usual interface.
"""

from gpuclust.inputs.extras import import_extra

import_extra("distributed", "dask", "gpuclust.dask")

from gpuclust.dask._dbscan import DBSCAN  # noqa: E402
from gpuclust.dask._kmeans import KMeans  # noqa: E402
from gpuclust.dask._mixture import GaussianMixture  # noqa: E402
from gpuclust.dask._silhouette import silhouette_score  # noqa: E402

__all__ = ["DBSCAN", "GaussianMixture", "KMeans", "silhouette_score"]
