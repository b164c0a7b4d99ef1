"""Exact clustering on NVIDIA GPUs and CPUs, behind scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuclust.backend.budget import memory_budget
    from gpuclust.deep._dec import DEC
    from gpuclust.estimators._agglomerative import AgglomerativeClustering, linkage
    from gpuclust.estimators._auto import AutoCluster
    from gpuclust.estimators._dbscan import DBSCAN
    from gpuclust.estimators._diana import DIANA
    from gpuclust.estimators._distances import (
        nearest_neighbors,
        pairwise_distances,
        partitioned_neighbors,
    )
    from gpuclust.estimators._functions import dbscan, k_means, kmeans_plusplus
    from gpuclust.estimators._gdbscan import GDBSCAN
    from gpuclust.estimators._hdbscan import HDBSCAN
    from gpuclust.estimators._kmeans import KMeans
    from gpuclust.estimators._leiden import Leiden
    from gpuclust.estimators._minibatch import MiniBatchKMeans
    from gpuclust.estimators._mixture import GaussianMixture
    from gpuclust.estimators._optics import OPTICS
    from gpuclust.estimators._pairs import deduplicate, pairs_within, pairs_within_batches
    from gpuclust.estimators._spectral import SpectralClustering
    from gpuclust.estimators._stdbscan import STDBSCAN
    from gpuclust.estimators._umap import UMAP
    from gpuclust.inputs.neighborhoods import Equal, Within
    from gpuclust.models import load, save
    from gpuclust.profiles import describe

__version__ = "0.3.0"
__all__ = [
    "DBSCAN",
    "DEC",
    "DIANA",
    "GDBSCAN",
    "HDBSCAN",
    "OPTICS",
    "STDBSCAN",
    "UMAP",
    "AgglomerativeClustering",
    "AutoCluster",
    "Equal",
    "GaussianMixture",
    "KMeans",
    "Leiden",
    "MiniBatchKMeans",
    "SpectralClustering",
    "Within",
    "dbscan",
    "deduplicate",
    "describe",
    "k_means",
    "kmeans_plusplus",
    "linkage",
    "load",
    "memory_budget",
    "nearest_neighbors",
    "pairs_within",
    "pairs_within_batches",
    "pairwise_distances",
    "partitioned_neighbors",
    "save",
]

# Each is imported on first use: scikit-learn and Numba take a second to load.
_MODULES = {
    "AgglomerativeClustering": "estimators._agglomerative",
    "DBSCAN": "estimators._dbscan",
    "DEC": "deep._dec",
    "DIANA": "estimators._diana",
    "Equal": "inputs.neighborhoods",
    "GDBSCAN": "estimators._gdbscan",
    "STDBSCAN": "estimators._stdbscan",
    "UMAP": "estimators._umap",
    "Within": "inputs.neighborhoods",
    "GaussianMixture": "estimators._mixture",
    "HDBSCAN": "estimators._hdbscan",
    "OPTICS": "estimators._optics",
    "KMeans": "estimators._kmeans",
    "AutoCluster": "estimators._auto",
    "Leiden": "estimators._leiden",
    "MiniBatchKMeans": "estimators._minibatch",
    "describe": "profiles",
    "SpectralClustering": "estimators._spectral",
    "dbscan": "estimators._functions",
    "k_means": "estimators._functions",
    "kmeans_plusplus": "estimators._functions",
    "linkage": "estimators._agglomerative",
    "memory_budget": "backend.budget",
    "nearest_neighbors": "estimators._distances",
    "deduplicate": "estimators._pairs",
    "pairs_within": "estimators._pairs",
    "pairs_within_batches": "estimators._pairs",
    "pairwise_distances": "estimators._distances",
    "partitioned_neighbors": "estimators._distances",
    "load": "models",
    "save": "models",
}

_SUBPACKAGES = (
    "accel",
    "dask",
    "hdbscan",
    "metrics",
    "models",
    "neighbors",
    "plot",
    "profiles",
    "reduction",
    "study",
    "text",
    "tuning",
)

if not TYPE_CHECKING:  # a type checker should still reject a misspelt name

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return import_module(f"gpuclust.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"gpuclust.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
