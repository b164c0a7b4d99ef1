"""Cuts long work into launches, between which the host reports progress and sees Ctrl-C."""

import time
from collections.abc import Iterator

from gpuclust import progress
from gpuclust.backend.cuda.device import Device

_SLICE_SECONDS = 0.15


def paced(
    device: Device, stage: str, total: int, first: int, unit: int = 1, start: int = 0
) -> Iterator[tuple[int, int]]:
    """Yield ranges of work to launch, each a multiple of `unit` and short enough for Ctrl-C.

    The first holds about `first` items and later ones follow the measured speed. The last is not
    waited for, so a small job costs no synchronisation.
    """
    step = first
    while start < total:
        step = max(step // unit, 1) * unit
        stop = total if total - start < 1.5 * step else start + step
        began = time.perf_counter()
        yield start, stop
        if stop < total:
            device.synchronize()
            step = int(step * min(_SLICE_SECONDS / (time.perf_counter() - began + 1e-9), 8))
        progress.report(stage, stop, total)
        start = stop
