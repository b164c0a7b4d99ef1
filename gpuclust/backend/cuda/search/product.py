"""The tensor-core traversal of `kernels/search/product_search.cu`."""

from typing import NamedTuple

import numpy as np

from gpuclust.backend.cuda.arguments import rows_struct
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.pacing import affordable, affordable_pairs
from gpuclust.backend.cuda.search.frame import PANEL_WIDTH, Frame, panel_count
from gpuclust.backend.cuda.search.tiles import TILE, Tiles, tile_count
from gpuclust.backend.cuda.search.traversal import Arranged
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array

PANEL_BYTES = TILE * PANEL_WIDTH * 2
# The pipeline's barriers and ProductScratch.
_SCRATCH_BYTES = 128 + (2 + 2 + 16) * TILE * 4
# CUDA keeps this much of a multiprocessor's shared memory for each block.
RESERVED_BYTES = 1024


class Shape(NamedTuple):
    """The template arguments of the tile kernel. `blocks` share one multiprocessor."""

    columns: int
    stages: int
    resident: bool
    warpgroups: bool
    blocks: int

    def shared_bytes(self, panels: int) -> int:
        """Return the dynamic shared memory of one block."""
        stage = PANEL_BYTES * self.columns // TILE + (0 if self.resident else PANEL_BYTES)
        return self.resident * panels * PANEL_BYTES + self.stages * stage + _SCRATCH_BYTES

    def fits(self, device: Device, panels: int) -> bool:
        """Tell whether the card has the shared memory for these blocks."""
        needed = self.shared_bytes(panels)
        together = self.blocks * (needed + RESERVED_BYTES)
        return needed <= device.shared_per_block and together <= device.shared_per_multiprocessor


def choose_shape(device: Device, panels: int, n_centers: int | None = None) -> Shape:
    """Return the first shape that fits the card.

    Hopper's order comes from `benchmarks.tile_shapes` on an H100. That of other cards is a guess.

    `n_centers` is given for a nearest-centre search, whose sweeps are short and whose reducer
    leaves registers for more blocks.
    """
    hopper = device.capability == 90
    columns = 64 if n_centers and n_centers <= 64 else TILE
    # Stages, resident rows, blocks. While one block looks at its scores, another multiplies.
    candidates = [(4, True, 2), (2, True, 2)]
    if hopper:  # where the L2 cache cannot feed both operands at the speed of wgmma
        candidates += [(6, True, 1), (3, True, 1), (6, False, 1)]
    else:
        candidates += [(2, False, 2), (3, False, 1), (2, True, 1), (2, False, 1)]
    if columns == 64:
        candidates = [(2, True, 4 if hopper else 3), (2, False, 3), *candidates]
    elif n_centers and hopper:
        candidates = [(2, True, 3), *candidates]
    for stages, resident, blocks in candidates:
        shape = Shape(columns, stages, resident, hopper, blocks)
        if shape.fits(device, panels):
            return shape
    return Shape(columns, 1, False, False, 1)


class Rounded:
    """The fp16 copy of a matrix in one frame."""

    def __init__(self, device: Device, frame: Frame, X: Array) -> None:
        xp = device.xp
        n, width = X.shape
        padded, panels = tile_count(n) * TILE, panel_count(width)
        center = np.zeros(panels * PANEL_WIDTH, X.dtype)
        center[:width] = frame.center
        self.rows = rows_struct(X)
        self._largest = xp.zeros(2, np.float32)
        arrays = {
            "panels": xp.empty(tile_count(n) * panels * PANEL_BYTES, np.uint8),
            "squares": xp.empty(padded, np.float32),
            "residuals": xp.empty(padded, np.float32),
            "largest": self._largest,
        }
        self.halves = pack("Halves", **arrays)
        self._device = device
        self._replacements = 0
        self._threads = padded * 8
        self._kernel = pack(
            "PackHalves",
            values=X,
            n=n,
            width=width,
            center=xp.asarray(center),
            scale=frame.scale,
            slack=frame.slack,
            **arrays,
        )
        device.cover(self._kernel, self._threads)

    def replace(self, X: Array) -> None:
        """Round another matrix of the same shape and dtype into the same memory."""
        # Left alone, the largest values stay valid bounds, so they are only renewed now and then.
        self._replacements += 1
        if self._replacements.bit_count() == 1:
            self._largest.fill(0)
        self.rows = self.rows.but(values=X)
        self._device.cover(self._kernel.but(values=X), self._threads)


class ProductTiles(Tiles):
    """Euclidean search by certified fp16 products."""

    name = "product"

    def __init__(self, device: Device, X: Array, frame: Frame, centers: bool = False) -> None:
        self.device = device
        self._frame = frame
        self._repeats = centers
        self._last: tuple[Arranged, str, Struct] | None = None
        self.points = self.arrange(X)
        panels = panel_count(X.shape[1])
        self._shape = choose_shape(device, panels, len(X) if centers else None)
        self._shared = self._shape.shared_bytes(panels)
        self.launch_pairs = affordable(device, tensor=(panels + 1) * PANEL_WIDTH)
        self.exact_pairs = affordable_pairs(device, 2, X.shape[1])
        self.wave = self._shape.blocks * device.multiprocessors

    def arrange(self, queries: Array) -> Arranged:
        return Arranged(len(queries), None, Rounded(self.device, self._frame, queries))

    def launch(self, queries: Arranged, schedule: Struct, reducer: Struct, blocks: int) -> None:
        moving = {"points": self.points.layout.rows, "schedule": schedule, "reducer": reducer}
        if self._last and self._last[0] is queries and self._last[1] == reducer.type:
            kernel = self._last[2].but(**moving)
        else:
            kernel = self._pack(queries, **moving)
            # Only a nearest-centre search comes back, and others should let their memory go.
            self._last = (queries, reducer.type, kernel) if self._repeats else None
        self.device.launch(kernel, blocks, self._shared)

    def _pack(self, queries: Arranged, **moving: Struct) -> Struct:
        return pack(
            "ProductSearch",
            queries=queries.layout.rows,
            query_halves=queries.layout.halves,
            point_halves=self.points.layout.halves,
            scale=self._frame.scale,
            slack=self._frame.slack,
            kColumns=self._shape.columns,
            kStages=self._shape.stages,
            kResident=self._shape.resident,
            kWarpgroups=self._shape.warpgroups,
            kBlocksWanted=self._shape.blocks,
            **moving,
        )
