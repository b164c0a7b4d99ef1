"""Exact sums of sparse rows by cluster, which each back end's loops compute."""

from typing import Any

from gpuclust.backend.interface import Array
from gpuclust.backend.interface.kmeans import GroupSums
from gpuclust.backend.sparse.loops import SparseDevice


def group_sums(device: SparseDevice, *arguments: Any) -> GroupSums:
    return device.loops.group_sums(*arguments)


def running_means(device: SparseDevice, *batch: Any) -> tuple[Array, Array]:
    return device.loops.running_means(*batch)
