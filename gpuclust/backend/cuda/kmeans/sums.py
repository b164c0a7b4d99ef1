"""Exact sums and means of groups of rows, through `kernels/kmeans/sums.cu`."""

import weakref
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backend import summation
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.pacing import affordable, in_launches
from gpuclust.backend.cuda.structs import HostBuffer, Struct, pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.kmeans import Grid, GroupSummary, Means, RunningMeans

MIN_SPAN = 64
MAX_SPAN = 8192
"""Rows for one block of MoveRows. The largest is its kMaxSpan."""

_MAX_WINDOW = 4
_LIMB_OPERATIONS = 32
"""Taking one limb of a term in integers takes about as long as so many in float32."""
_BLOCKS_PER_MULTIPROCESSOR = 2


def _outlast(event: Any, _buffer: HostBuffer) -> None:
    event.synchronize()


class CudaGroupSums:
    """See `gpuclust.backend.interface.kmeans.GroupSums`."""

    def __init__(
        self, device: Device, X: Array, weights: Array | None, n_groups: int, grid: Grid
    ) -> None:
        xp, (n, d) = device.xp, X.shape
        self.limbs = xp.zeros((n_groups, grid.limbs, d + 1), np.int64)
        self._device = device
        self._labels: Array | None = None
        # One wave of blocks: the longer a span, the more rows share an atomic.
        span = -(-n // (device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR))
        span = min(max(span, MIN_SPAN), MAX_SPAN)
        # A row leaves a group and joins one. Each walk passes over the limbs above its window.
        limbs_taken = 2 * -(-grid.limbs // _MAX_WINDOW) * (_MAX_WINDOW + grid.limbs / 2)
        self._most_rows = affordable(device, float32=_LIMB_OPERATIONS * limbs_taken * (d + 1))
        self._report = HostBuffer(xp, 2 * n_groups + 1, np.float64)
        shared = {
            "columns": d,
            "limb_count": grid.limbs,
            "limbs": self.limbs,
            "changed": xp.zeros(1, np.uint64),
        }
        self._moves: Struct | None = None
        self._means: Struct | None = None
        self._for_moves: dict[str, Any] = shared | {
            "X": X,
            "weights": weights,
            "rows": n,
            "span": span,
            "top_rounder": summation.top_rounder(grid),
            "kWindow": min(max(grid.limbs, 2), _MAX_WINDOW),
        }
        self._for_means = shared | {
            "groups": n_groups,
            "lowest_unit": grid.unit,
            "report": self._report,
        }
        self._arrived = xp.cuda.Event(disable_timing=True)
        # The report's memory must not go back to CuPy's pool while a kernel may still write it.
        weakref.finalize(self, _outlast, self._arrived, self._report).atexit = False

    def regroup(self, labels: Array) -> None:
        if self._moves is None:
            kernel = pack("MoveRows", former=self._labels, labels=labels, **self._for_moves)
        else:
            kernel = self._moves.but(former=self._labels, labels=labels)
        given, span = self._for_moves, self._for_moves["span"]
        for rows in in_launches(self._device, len(labels), self._most_rows, span):
            part, count = kernel, rows.stop - rows.start
            if count < len(labels):
                by_row = {"X": given["X"], "weights": given["weights"]}
                by_row |= {"former": self._labels, "labels": labels}
                sliced = {name: each[rows] for name, each in by_row.items() if each is not None}
                part = kernel.but(rows=count, **sliced)
            self._device.launch(part, -(-count // span))
        self._moves = None if self._labels is None else kernel
        self._labels = labels

    def means(self, previous: Array, unit_length: bool) -> Means:
        centers = self._device.xp.empty(previous.shape, np.float64)
        fresh = {"previous": previous, "unit_length": unit_length, "centers": centers}
        self._means = (
            self._means.but(**fresh)
            if self._means
            else pack("GroupMeans", **fresh, **self._for_means)
        )
        self._device.cover(self._means, len(previous) * summation.LANES)
        # Waiting for an event, not the stream, lets work queued after this keep the GPU busy.
        self._arrived.record()
        return Means(centers, self._summary)

    def _summary(self) -> GroupSummary:
        self._arrived.synchronize()
        report = self._report.values
        shifts, weights = report[:-1].reshape(2, -1)
        return summation.summarize(int(report[-1]), shifts, weights.copy())


group_sums = CudaGroupSums


def running_means(device: Device, *batch: Any) -> RunningMeans:
    """See `KMeansPrimitives.running_means`."""
    return summation.running_means(device.xp, partial(CudaGroupSums, device), *batch)
