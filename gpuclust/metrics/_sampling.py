"""The samples from which `evaluate` estimates the scores that take quadratic time."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.algorithms.distances.groups import Grouping
from gpuclust.algorithms.distances.validity import UndefinedScoreError
from gpuclust.execution.job import Job
from gpuclust.inputs.parameters import check_choice, check_integer
from gpuclust.metrics._space import Space

# By default this many rows are scored in full. More get as many pairs, from a sample of rows.
MOST_UNSAMPLED = 20_000
# Silhouettes lie between -1 and 1, so the standard error of this many is at most 0.023.
FEWEST_SAMPLED = 2_000
# DBCV sees nothing but its sample, which must therefore be larger.
FEWEST_FOR_DENSITY = 10_000
# A cluster shows its density from this many rows, and this share of a sample must lie in such.
_FEWEST_IN_CLUSTER, _REPRESENTED_SHARE = 10, 0.9


class Samples(NamedTuple):
    """Ascending host indices for each kind of score, or None where all are taken."""

    rows: np.ndarray | None
    """Scored rows, to be measured against all scored rows."""
    clusters: np.ndarray | None
    """Clusters, to be compared with all clusters."""
    density_rows: np.ndarray | None
    """Clustered rows, to be measured among themselves."""


def read_sample_size(sample_size: Any) -> int | str | None:
    """Check the argument of `evaluate`."""
    if isinstance(sample_size, str):
        return check_choice("sample_size", sample_size, ("auto",))
    return None if sample_size is None else check_integer("sample_size", sample_size, 1)


def draw_samples(
    job: Job, scored: Grouping, clusters: Grouping, size: int | str | None, seed: int
) -> Samples:
    """Draw the samples. Their sizes never depend on the device, and so neither do the scores."""
    rng = np.random.default_rng([seed, 1])

    def draw(n: int, fewest: int) -> np.ndarray | None:
        if size is None or n <= (MOST_UNSAMPLED if isinstance(size, str) else max(size, fewest)):
            return None
        wanted = max(MOST_UNSAMPLED**2 // n, FEWEST_SAMPLED) if isinstance(size, str) else size
        return np.sort(rng.choice(n, max(wanted, fewest), replace=False))

    def draw_rows(grouping: Grouping, fewest: int) -> np.ndarray | None:
        drawn = draw(int(grouping.sizes.sum()), fewest)
        if drawn is None:
            return None
        return np.flatnonzero(job.backend.to_host(grouping.groups) >= 0)[drawn]

    return Samples(
        draw_rows(scored, 1), draw(len(scored.sizes), 1), draw_rows(clusters, FEWEST_FOR_DENSITY)
    )


def restricted(job: Job, grouping: Grouping, rows: np.ndarray) -> Grouping:
    """Leave all but these rows out. The groups keep their numbers, so some may be empty."""
    groups = np.full(len(grouping.groups), -1, np.int32)
    groups[rows] = job.backend.to_host(grouping.groups)[rows]
    return Grouping(job.take(groups), np.bincount(groups[rows], minlength=len(grouping.sizes)))


def thinned(space: Space, grouping: Grouping, rows: np.ndarray) -> tuple[Space, Grouping]:
    """Return only these clustered rows, unless that leaves too little of their clusters."""
    groups = space.job.backend.to_host(grouping.groups)[rows]
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if sizes[sizes >= _FEWEST_IN_CLUSTER].sum() < _REPRESENTED_SHARE * len(rows):
        raise UndefinedScoreError(
            f"the clusters are too small for a sample of {len(rows):,} rows; raise the sample size"
        )
    return space.take(rows), Grouping(space.job.take(groups, np.int32), sizes)
