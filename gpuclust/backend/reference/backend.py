"""The reference back end: the memory of the host, and a module for each family."""

from typing import Any

from gpuclust.backend.host_memory import HostMemory, HostReader
from gpuclust.backend.interface import Backend
from gpuclust.backend.reference import (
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
)


class ReferenceBackend(HostMemory):
    """See `gpuclust.backend.interface.Backend`."""

    name = "reference"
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

    def reader(self, X: Any, dtype: Any, bounds: Any, spare: int) -> HostReader:
        arrays.require_small(len(X), len(X))  # or small blocks would let any input through
        return super().reader(X, dtype, bounds, spare)

    def with_sparse_rows(self) -> Backend:
        return self
