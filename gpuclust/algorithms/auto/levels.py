"""What both methods return: nested labellings, one of them chosen, and the reason."""

from typing import NamedTuple, Protocol

import numpy as np

from gpuclust.algorithms.layout.graph import Reducing
from gpuclust.algorithms.search.graph import GraphMetric
from gpuclust.hierarchy.selection import number_by_first_row


class AutoMetric(GraphMetric, Reducing, Protocol):
    """A `gpuclust.inputs.metrics.Metric` whose points lie under the Euclidean norm."""


class Levels(NamedTuple):
    """Host labels from coarse to fine, each numbered by its lowest rows, with the `chosen` one."""

    labels: list[np.ndarray]
    chosen: int
    method: str
    reliable: bool
    reason: str
    """Why the clusters can or cannot be trusted, as the end of a sentence."""

    def of_rows(self, labels: list[np.ndarray]) -> "Levels":
        """Return these levels with the `labels` that they give to other rows."""
        ordered, chosen = around(labels[self.chosen], labels)
        return self._replace(labels=ordered, chosen=chosen)


def numbered(labels: np.ndarray) -> np.ndarray:
    """Return int64 labels from 0 in the order of their lowest rows. -1 stays."""
    return number_by_first_row(labels, int(labels.max()) + 1)[0]


def around(labels: np.ndarray, others: list[np.ndarray]) -> tuple[list[np.ndarray], int]:
    """Order nested labellings by their number of clusters, and return the place of `labels`.

    Others are dropped if they have one cluster, or as many as one that is kept.
    """
    by_count = {int(each.max()): each for each in map(numbered, others) if each.max() > 0}
    own = numbered(labels)
    by_count[int(own.max())] = own
    counts = sorted(by_count)
    return [by_count[count] for count in counts], counts.index(int(own.max()))
