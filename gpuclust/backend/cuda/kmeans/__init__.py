"""Nearest `centers`, exact `sums` by cluster, and k-means++ `seeding`."""

from gpuclust.backend.cuda.kmeans.centers import center_search
from gpuclust.backend.cuda.kmeans.inertia import own_distances
from gpuclust.backend.cuda.kmeans.seeding import greedy_seeds
from gpuclust.backend.cuda.kmeans.sums import group_sums, running_means

__all__ = ["center_search", "greedy_seeds", "group_sums", "own_distances", "running_means"]
