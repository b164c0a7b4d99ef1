"""Exact clustering on NVIDIA GPUs and CPUs, behind scikit-learn's interface."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gpuclust import lazy

if TYPE_CHECKING:
    from gpuclust.backend.budget import memory_budget as memory_budget
    from gpuclust.deep._dec import DEC as DEC
    from gpuclust.estimators._agglomerative import (
        AgglomerativeClustering as AgglomerativeClustering,
    )
    from gpuclust.estimators._agglomerative import linkage as linkage
    from gpuclust.estimators._auto import AutoCluster as AutoCluster
    from gpuclust.estimators._dbscan import DBSCAN as DBSCAN
    from gpuclust.estimators._diana import DIANA as DIANA
    from gpuclust.estimators._distances import nearest_neighbors as nearest_neighbors
    from gpuclust.estimators._distances import pairwise_distances as pairwise_distances
    from gpuclust.estimators._distances import partitioned_neighbors as partitioned_neighbors
    from gpuclust.estimators._functions import dbscan as dbscan
    from gpuclust.estimators._functions import k_means as k_means
    from gpuclust.estimators._functions import kmeans_plusplus as kmeans_plusplus
    from gpuclust.estimators._gdbscan import GDBSCAN as GDBSCAN
    from gpuclust.estimators._hdbscan import HDBSCAN as HDBSCAN
    from gpuclust.estimators._kmeans import KMeans as KMeans
    from gpuclust.estimators._leiden import Leiden as Leiden
    from gpuclust.estimators._minibatch import MiniBatchKMeans as MiniBatchKMeans
    from gpuclust.estimators._mixture import GaussianMixture as GaussianMixture
    from gpuclust.estimators._optics import OPTICS as OPTICS
    from gpuclust.estimators._pairs import deduplicate as deduplicate
    from gpuclust.estimators._pairs import pairs_within as pairs_within
    from gpuclust.estimators._pairs import pairs_within_batches as pairs_within_batches
    from gpuclust.estimators._spectral import SpectralClustering as SpectralClustering
    from gpuclust.estimators._stdbscan import STDBSCAN as STDBSCAN
    from gpuclust.estimators._umap import UMAP as UMAP
    from gpuclust.inputs.neighborhoods import Equal as Equal
    from gpuclust.inputs.neighborhoods import Within as Within
    from gpuclust.models import load as load
    from gpuclust.models import save as save
    from gpuclust.profiles import describe as describe

__version__ = "0.5.1"

# Each is imported on first use: scikit-learn and Numba take a second to load.
_MODULES = lazy.deferred_imports(__file__)
if not TYPE_CHECKING:  # a type checker should still reject a misspelt name
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            value = globals()[name] = lazy.imported(_MODULES[name], name)
            return value
        if name.isidentifier() and name[0] != "_" and find_spec(f"gpuclust.{name}"):
            return import_module(f"gpuclust.{name}")
        raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
