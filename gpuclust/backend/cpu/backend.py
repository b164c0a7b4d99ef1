"""The CPU back end: the memory of the host, and a module for each family."""

from typing import Any

from gpuclust.backend.cpu import (
    arrays,
    community,
    density,
    distances,
    kmeans,
    layout,
    linkage,
    mixture,
    search,
    spanning_tree,
    sparse,
)
from gpuclust.backend.host_memory import HostMemory
from gpuclust.backend.interface import Backend
from gpuclust.backend.sparse.backend import SparseBackend


class CpuBackend(HostMemory):
    """See `gpuclust.backend.interface.Backend`."""

    name = "cpu"
    arrays: Any = arrays
    distances: Any = distances
    search: Any = search
    density: Any = density
    spanning_tree: Any = spanning_tree
    linkage: Any = linkage
    kmeans: Any = kmeans
    mixture: Any = mixture
    layout: Any = layout
    community: Any = community

    def with_sparse_rows(self) -> Backend:
        return SparseBackend(self, sparse)
