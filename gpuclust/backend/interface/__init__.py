"""The primitives that every back end implements, one module for each family.

An algorithm calls `backend.kmeans.greedy_seeds(...)`. What that must return is written in
`interface/kmeans.py`, its definition is in `reference/kmeans.py`, and its tuned forms are under the
same name in `cpu`, `cuda` and `sparse`. All families share these terms:

Points
    A C-contiguous float32 or float64 matrix of finite values, in the back end's own memory, with
    fewer than 2**31 rows. No primitive writes to it.
Reduced distance
    What `gpuclust.backend.norms` defines: float64, from coordinate differences, columns left to
    right, without the root. Every decision is the one that this number gives, so all back ends
    agree bit for bit.
Rows
    Row numbers are int32, and -1 means none. Ties go to the lowest row.
"""

from typing import Protocol

from gpuclust.backend.interface.arrays import ArrayPrimitives
from gpuclust.backend.interface.community import CommunityPrimitives
from gpuclust.backend.interface.density import DensityPrimitives
from gpuclust.backend.interface.device import Array as Array
from gpuclust.backend.interface.device import Memory
from gpuclust.backend.interface.distances import DistancePrimitives
from gpuclust.backend.interface.kmeans import KMeansPrimitives
from gpuclust.backend.interface.layout import LayoutPrimitives
from gpuclust.backend.interface.linkage import LinkagePrimitives
from gpuclust.backend.interface.mixture import MixturePrimitives
from gpuclust.backend.interface.search import SearchPrimitives
from gpuclust.backend.interface.spanning_tree import SpanningTreePrimitives


class Backend(Memory, Protocol):
    """One device and its families of primitives."""

    name: str
    """The value of `device_`: "cpu", "cuda:N" or "reference"."""
    arrays: ArrayPrimitives
    distances: DistancePrimitives
    search: SearchPrimitives
    density: DensityPrimitives
    spanning_tree: SpanningTreePrimitives
    linkage: LinkagePrimitives
    kmeans: KMeansPrimitives
    mixture: MixturePrimitives
    layout: LayoutPrimitives
    community: CommunityPrimitives

    def with_sparse_rows(self) -> "Backend":
        """Return a back end on this device that also takes `SparseRows` for points."""
