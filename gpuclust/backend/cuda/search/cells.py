"""Nearest neighbours within cells: two searches for each cell, whose lists are merged."""

import numpy as np

from gpuclust import progress
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.index import CudaIndex, nearest, usable_frame
from gpuclust.backend.cuda.search.product import ProductTiles
from gpuclust.backend.cuda.search.tiles import DifferenceTiles
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.search import Neighbors


def nearest_in_cells(device: Device, X: Array, probes: Array, k: int) -> Neighbors:
    """See `SearchPrimitives.nearest_in_cells`."""
    xp, frame, n_cells = device.xp, usable_frame(device, X), int(probes.max()) + 1
    found = Neighbors(device.all_ones((len(X), k), np.int32), xp.full((len(X), k), np.inf))

    def offer(askers: Array, queries: Array, offered: Array, points: Array) -> None:
        tiles = ProductTiles(device, points, frame) if frame else DifferenceTiles(device, points, 2)
        with progress.reporting(None):
            news = nearest(device, CudaIndex(tiles), queries, min(k, len(points)))
        device.each(
            "MergeNeighbors",
            len(askers),
            askers=askers,
            offered=offered,
            new_places=news.rows,
            new_distances=news.reduced,
            n=len(askers),
            n_new=news.rows.shape[1],
            k=k,
            neighbors=found.rows,
            distances=found.reduced,
        )

    homes, probed = (_rows_by_cell(device, some, n_cells) for some in (probes[:, :1], probes))
    for done, (members, visitors) in enumerate(zip(homes, probed, strict=True), 1):
        if len(members):
            inside, around = X.take(members, axis=0), X.take(visitors, axis=0)
            offer(visitors, around, members, inside)
            offer(members, inside, visitors, around)
        progress.report("nearest neighbours", done, n_cells)
    return found


def _rows_by_cell(device: Device, probes: Array, n_cells: int) -> list[Array]:
    """Return for each cell the int64 rows that name it. They ascend, so ties go to the lowest."""
    cells = probes.ravel()
    order = cells.argsort(kind="stable")
    bounds = device.xp.searchsorted(cells[order], device.xp.arange(n_cells + 1, dtype=np.int32))
    rows, starts = order // probes.shape[1], bounds.get().tolist()
    return [rows[starts[cell] : starts[cell + 1]] for cell in range(n_cells)]
