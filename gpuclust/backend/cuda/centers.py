"""Nearest-centre search: the points are the queries, and the centres a small set of columns."""

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.frame import Frame
from gpuclust.backend.cuda.product import ProductTiles, Rounded
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.cuda.tiles import DifferenceTiles
from gpuclust.backend.cuda.traversal import Arranged, rows_struct
from gpuclust.backend.interface import Array


class CudaCenterSearch:
    """See `CenterSearch`. With a frame it runs on tensor cores, and rounds the points only once."""

    def __init__(self, device: Device, X: Array, frame: Frame | None) -> None:
        self._device = device
        self._frame = frame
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

    def _tiles(self, centers: Array) -> ProductTiles | DifferenceTiles:
        if self._frame is None:
            return DifferenceTiles(self._device, centers, 2)
        if self._product is not None and self._product.points.n == len(centers):
            self._product.points.layout.replace(centers)
        else:
            self._product = ProductTiles(self._device, centers, self._frame, centers=True)
        return self._product
