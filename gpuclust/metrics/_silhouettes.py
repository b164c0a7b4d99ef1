"""Silhouettes of one labelling, from all rows at once or from streamed blocks."""

from typing import Any

import numpy as np

from gpuclust.algorithms.distances import blockwise_silhouette as blockwise
from gpuclust.algorithms.distances import validity
from gpuclust.backend.interface import Array
from gpuclust.backend.selection import host_of
from gpuclust.inputs import footprint
from gpuclust.inputs.arrays import result_dtype
from gpuclust.inputs.job import Job
from gpuclust.inputs.metrics import Metric
from gpuclust.metrics._labels import read_grouping
from gpuclust.metrics._space import space_of, work_on
from gpuclust.streaming.blocks import StreamedBlocks
from gpuclust.streaming.plan import planned


def silhouettes(
    matrix: Array, labels: Array, metric: Metric, noise: str, device: str, mean: bool
) -> Any:
    """Return each row's silhouette where the input lives, or their `mean`."""
    work, cost = work_on(matrix, metric, pairs=True), footprint.of_distance_sums()
    with planned(device, work, metric, cost, matrix, pairs=True, others=(labels,)) as plan:
        job = plan.job

        def whole() -> Any:
            space, grouping = space_of(job, matrix, metric), read_grouping(job, labels, noise)
            validity.require_clusters(grouping.sizes)  # before the pass, which may take long
            measure = validity.silhouette if mean else validity.silhouettes
            found: Any = measure(job.backend, grouping, space.group_distances([grouping])[0])
            return found if mean else job.give(found.astype(result_dtype(matrix), copy=False))

        def streamed(blocks: StreamedBlocks) -> Any:
            groups, sizes = read_grouping(Job(host_of(blocks.backend), None), labels, noise)
            arguments = blocks, np.split(groups, blocks.bounds[1:-1]), sizes, metric.p
            if mean:
                return blockwise.silhouette(*arguments, metric.form)
            values = np.full(len(matrix), np.nan, result_dtype(matrix))
            for rows, own in blockwise.silhouettes(*arguments, metric.form):
                values[rows] = own
            return values

        return plan.run(whole, streamed)
