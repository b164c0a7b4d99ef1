"""The assignment step of k-means: a search among the centres, with the points as queries."""

import numpy as np

from gpuclust.backend.cuda.arguments import rows_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.pacing import affordable_pairs, paced
from gpuclust.backend.cuda.search.float32 import origin_of
from gpuclust.backend.cuda.search.frame import Frame
from gpuclust.backend.cuda.search.index import usable_frame
from gpuclust.backend.cuda.search.product import ProductTiles, Rounded
from gpuclust.backend.cuda.search.tiles import DifferenceTiles
from gpuclust.backend.cuda.search.traversal import Arranged
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.kmeans import CenterSearch

# Past this width tensor cores beat differences among a few centres.
_WIDEST_NARROW = 4
_NARROW_ROWS = 1024  # of a block of NearestNarrowCenter


def center_search(device: Device, X: Array) -> CenterSearch:
    """See `KMeansPrimitives.center_search`."""
    if X.shape[1] <= _WIDEST_NARROW:
        return NarrowCenterSearch(device, X, origin_of(device, X, X.shape[1]))
    return CudaCenterSearch(device, X, usable_frame(device, X))


class NarrowCenterSearch:
    """The `CenterSearch` of `kernels/kmeans/narrow.cu`."""

    def __init__(self, device: Device, X: Array, origin: Array) -> None:
        self._device, self._X, self._origin = device, X, origin

    def for_others(self, X: Array) -> "NarrowCenterSearch":
        return NarrowCenterSearch(self._device, X, self._origin.astype(X.dtype, copy=False))

    def assign(self, centers: Array) -> Array:
        device, n, (k, width) = self._device, len(self._X), centers.shape
        labels = device.xp.empty(n, np.int32)
        fixed = {"centers": centers, "origin": self._origin, "width": width, "k": k}
        # Every row may be in doubt.
        first, wave = affordable_pairs(device, 2, width) // k, _NARROW_ROWS * device.multiprocessors
        for start, stop in paced(device, "assigning", n, first, wave, most=2 * first):
            rows = {"X": self._X[start:stop], "rows": stop - start, "labels": labels[start:stop]}
            kernel = pack("NearestNarrowCenter", **fixed, **rows, kWidth=max(width, 2))
            device.launch(kernel, -(-(stop - start) // _NARROW_ROWS))
        return labels

    def assign_and_measure(self, centers: Array, squares: Array = None) -> tuple[Array, Array]:
        labels = self.assign(centers)
        return labels, own_distances(self._device, self._X, centers, labels)


class CudaCenterSearch:
    """See `CenterSearch`. With a frame it runs on tensor cores, and rounds the points only once."""

    def __init__(self, device: Device, X: Array, frame: Frame | None) -> None:
        self._device, self._X, self._frame = device, X, frame
        # Rounding starts now, so that it runs while the host prepares the rest.
        layout = rows_struct(X) if frame is None else Rounded(device, frame, X)
        self._queries = Arranged(len(X), None, layout)
        self._product: ProductTiles | None = None

    def for_others(self, X: Array) -> "CudaCenterSearch":
        search = CudaCenterSearch(self._device, X, self._frame)
        search._product = self._product
        return search

    def assign(self, centers: Array) -> Array:
        tiles = self._tiles(centers)
        labels = self._device.xp.empty(self._queries.n, np.int32)
        tiles.search("assigning", pack("NearestLabel", labels=labels), self._queries)
        return labels

    def assign_and_measure(self, centers: Array, squares: Array = None) -> tuple[Array, Array]:
        labels = self.assign(centers)
        return labels, own_distances(self._device, self._X, centers, labels)

    def _tiles(self, centers: Array) -> ProductTiles | DifferenceTiles:
        if self._frame is None:
            return DifferenceTiles(self._device, centers, 2, centers=True)
        if self._product is not None and self._product.points.n == len(centers):
            self._product.points.layout.replace(centers)
        else:
            self._product = ProductTiles(self._device, centers, self._frame, centers=True)
        return self._product


def own_distances(device: Device, X: Array, centers: Array, labels: Array) -> Array:
    """See `KMeansPrimitives.own_distances`."""
    n, d = X.shape
    reduced = device.xp.empty(n, np.float64)
    device.each(
        "OwnDistances", n, X=X, centers=centers, labels=labels, rows=n, columns=d, reduced=reduced
    )
    return reduced
