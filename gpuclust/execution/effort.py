"""Estimates of a job's work, in seconds on one CPU core, by which `device="auto"` chooses.

The constants are nanoseconds on an AMD EPYC (Zen 5). `python -m benchmarks.startup --estimates`
sets them beside measured times. Nothing but the choice of device depends on them.
"""

from gpuclust.backend.batches import values_per_row
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.sparse import is_sparse

_NANOSECOND = 1e-9

SPANNING_TREE = 5
"""Searches that core distances and a spanning tree take together."""
ORDERING = 25
"""The same for OPTICS."""
WARD = 25
"""The same for Ward's linkage."""


def search(n_queries: int, n_points: int, width: int, p: float = 2.0) -> float:
    """Search for neighbours among dense rows, which a tree cuts short in low dimension."""
    pair = 0.17 + 0.005 * width if p == 2 else 0.07 * width
    return n_queries * min(n_points * pair, 200 * 1.55 ** min(width, 64)) * _NANOSECOND


def metric_search(metric: Metric, n_queries: int, X: Array) -> float:
    """Search for neighbours among any rows, ours or a library's."""
    if not metric.is_norm:  # the host reads a matrix faster than it can send it to a GPU
        return 0.0
    if not is_sparse(X):
        return search(n_queries, X.shape[0], X.shape[1], metric.p)
    return n_queries * X.shape[0] * (0.6 + 0.02 * values_per_row(X)) * _NANOSECOND


def partitioned_search(X: Array) -> float:
    """Search for each dense row's neighbours in the cells near it."""
    return search(len(X), min(len(X), int(20 * len(X) ** 0.5)), X.shape[1])


def row_pass(X: Array) -> float:
    """Read every row once. That is less than it takes, since a GPU would first be sent them."""
    return len(X) * values_per_row(X) * 0.5 * _NANOSECOND


def distance_matrix(n_pairs: int, width: int, p: float) -> float:
    """Compute distances for the caller. Writing them costs as much on any device."""
    return n_pairs * (0.02 if p == 2 else 0.1) * width * _NANOSECOND


def distance_sums(X: Array, p: float) -> float:
    """Add up the distances of all pairs."""
    return len(X) ** 2 * (0.8 + (0.012 if p == 2 else 0.07) * values_per_row(X)) * _NANOSECOND


def merging(metric: Metric, X: Array) -> float:
    """Merge or split clusters by the exact distances of all pairs."""
    return metric.is_norm * len(X) ** 2 * (5 + 0.14 * values_per_row(X)) * _NANOSECOND


def assignment(X: Array, k: int) -> float:
    """Give each row to the nearest of k centres."""
    width, term = values_per_row(X), 0.1 if isinstance(X, SparseRows) else 0.005
    return len(X) * (10 + 0.2 * width + k * (0.3 + term * width)) * _NANOSECOND


def seeding(X: Array, k: int) -> float:
    """Choose k seeds by greedy k-means++."""
    width = values_per_row(X)
    return len(X) * (4 * width + k * (10 + 0.08 * width)) * _NANOSECOND


def mixture_pass(X: Array, k: int, full: bool) -> float:
    """Take one step of EM with k components."""
    n, width = X.shape
    pair = 8 + (2 * width + 0.03 * width**2 if full else 0.5 * width)
    return n * k * pair * _NANOSECOND


def layout(n: int, width: int) -> float:
    """Lay out a graph in so many columns with UMAP."""
    return max(n, min(2.5 * n, 25_000)) * (10_000 + 3000 * width) * _NANOSECOND


def communities(n_edges: int) -> float:
    """Build a graph and run the Leiden method on it."""
    return n_edges * 300 * _NANOSECOND


def network(n: int, weights: int) -> float:
    """Pass rows through a network in float32."""
    return n * weights * 0.02 * _NANOSECOND
