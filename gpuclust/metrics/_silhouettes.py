"""Silhouettes of one labelling, from all rows at once or from streamed blocks."""

from typing import Any

import numpy as np

from gpuclust.algorithms.blocks import InMemory, LocalBlocks
from gpuclust.algorithms.distances import blockwise_silhouette as blockwise
from gpuclust.algorithms.distances import validity
from gpuclust.backend.interface import Array
from gpuclust.execution import footprint
from gpuclust.execution.datasets import Dataset, running_on
from gpuclust.execution.job import Job
from gpuclust.execution.selection import host_of
from gpuclust.inputs.arrays import result_dtype
from gpuclust.inputs.metrics import Metric
from gpuclust.metrics._labels import read_grouping
from gpuclust.metrics._space import space_of, work_on


def silhouettes(
    matrix: Array, labels: Array, metric: Metric, noise: str, device: str, mean: bool
) -> Any:
    """Return each row's silhouette where the input lives, or their `mean`."""
    work, data = work_on(matrix, metric, pairs=True), Dataset(matrix, metric)
    with running_on(device, work, footprint.of_distance_sums(), data, others=(labels,)) as job:
        found = job.run(_measure, metric, labels, noise, None if mean else result_dtype(matrix))
        return found if mean else job.give(found)


def _measure(blocks: LocalBlocks, metric: Metric, labels: Array, noise: str, dtype: Any) -> Any:
    """Return the silhouettes in this `dtype`, or without one their mean."""
    backend = blocks.backend
    if isinstance(blocks, InMemory):
        job = Job(backend, None)
        space, grouping = space_of(job, blocks.points, metric), read_grouping(job, labels, noise)
        validity.require_clusters(grouping.sizes)  # before the pass, which may take long
        (distances,) = space.group_distances([grouping])
        if dtype is None:
            return validity.silhouette(backend, grouping, distances)
        return validity.silhouettes(backend, grouping, distances).astype(dtype, copy=False)
    groups, sizes = read_grouping(Job(host_of(backend), None), labels, noise)
    arguments = blocks, np.split(groups, blocks.bounds[1:-1]), sizes, metric.p, metric.form
    if dtype is None:
        return blockwise.silhouette(*arguments)
    values = np.full(blocks.n_rows, np.nan, dtype)
    for rows, own in blockwise.silhouettes(*arguments):
        values[rows] = own
    return values
