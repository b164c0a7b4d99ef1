"""Choose parameters without labels, and learn when no choice will work.

Everything about DBSCAN comes from one neighbour search and a spanning tree for each `min_samples`
(`gpuclust.algorithms.density.sweep`), and is ranked by `gpuclust.hierarchy.stability`. Every result
has `reliable`, a `diagnosis` in plain words that is empty if it is, `to_dict` and a printed form.

Common arguments
----------------
X : array-like or sparse matrix of shape (n_samples, n_features)
    Or symmetric distances of shape (n_samples, n_samples), if precomputed.
min_samples : int
    Counts the row itself, as in `gpuclust.DBSCAN`.
metric, p, metric_params, device
    As in `gpuclust.DBSCAN`.
sample_size : int
    Silhouettes take time quadratic in the rows. This scores them on so many rows, drawn
    with a fixed seed. Labels and all other columns still come from every row.
"""

from gpuclust.tuning._cluster_size import SizeChoice as SizeChoice
from gpuclust.tuning._cluster_size import SizeTrial as SizeTrial
from gpuclust.tuning._cluster_size import choose_min_cluster_size as choose_min_cluster_size
from gpuclust.tuning._clusters import KChoice as KChoice
from gpuclust.tuning._clusters import KTrial as KTrial
from gpuclust.tuning._clusters import choose_k as choose_k
from gpuclust.tuning._eps import EpsCandidate as EpsCandidate
from gpuclust.tuning._eps import EpsSuggestion as EpsSuggestion
from gpuclust.tuning._eps import k_distances as k_distances
from gpuclust.tuning._eps import suggest_eps as suggest_eps
from gpuclust.tuning._grid import DBSCANGrid as DBSCANGrid
from gpuclust.tuning._grid import GridCell as GridCell
from gpuclust.tuning._grid import dbscan_grid as dbscan_grid
from gpuclust.tuning._min_samples import MinSamplesRules as MinSamplesRules
from gpuclust.tuning._min_samples import suggest_min_samples as suggest_min_samples
from gpuclust.tuning._results import UnreliableSuggestionWarning as UnreliableSuggestionWarning

__all__ = [name for name in dir() if not name.startswith("_")]  # for help()
