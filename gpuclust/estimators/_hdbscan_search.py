"""How HDBSCAN measures: the settings of its search, and heights from what that finds."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.density.hdbscan import Reachability
from gpuclust.backend.interface import Array, Backend
from gpuclust.execution.job import Job
from gpuclust.hierarchy.condensing import ROUNDING
from gpuclust.hierarchy.reachability import Hierarchy
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.incomplete import Kept
from gpuclust.inputs.metrics import Metric, Precomputed
from gpuclust.inputs.parameters import InputError


class Search(NamedTuple):
    """The parameters with which the hierarchy was built, safe from a later `set_params`."""

    metric: Metric
    min_samples: int
    alpha: float

    @property
    def is_matrix(self) -> bool:
        return isinstance(self.metric, Precomputed)

    def stretch(self, backend: Backend, core: Array) -> Array:
        return core if self.alpha == 1 else self.metric.stretch(backend, core, self.alpha)

    def points(self, job: Job, rows: Array, kept: Kept) -> Array:
        """Return the points of the `kept` ones among the fitted `rows`."""
        if not kept.everyone:
            chosen = job.take(kept.rows)
            rows = self.metric.against(rows.take(chosen, axis=0), chosen)
        return self.metric.points(job.backend, rows)

    def hierarchy(self, found: Reachability, weights: np.ndarray | None) -> Hierarchy:
        first, second, reduced = map(to_host, found.tree)
        core, heights = map(self.metric.host_distances, (found.core, reduced))
        if self.alpha != 1:
            stretched = to_host(found.stretched)
            is_distance = reduced > np.maximum(stretched[first], stretched[second])
            heights = np.where(is_distance, heights / self.alpha, 0)
            heights = np.maximum.accumulate(np.max([heights, core[first], core[second]], axis=0))
        return Hierarchy(first, second, heights, core, weights)


def check_enough(min_samples: int, n_rows: int, weights: np.ndarray | None) -> None:
    """Refuse rows that are too few, or too light, to have core distances."""
    total = n_rows if weights is None else math.fsum(weights)
    if total < min_samples * ROUNDING:
        counted = "finite rows" if weights is None else "total weight of the finite rows"
        raise InputError(
            f"min_samples, which is min_cluster_size unless given, must be at most the {counted} "
            f"of X (n_samples={total:g}), got {min_samples}. Choose a smaller one."
        )
