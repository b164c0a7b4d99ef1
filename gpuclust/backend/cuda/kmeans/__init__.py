"""Nearest `centers`, exact `sums` by cluster, and k-means++ `seeding`."""

# ruff: noqa: F401
from gpuclust.backend.cuda.kmeans.centers import center_search, own_distances
from gpuclust.backend.cuda.kmeans.seeding import greedy_seeds
from gpuclust.backend.cuda.kmeans.sums import group_sums, running_means
