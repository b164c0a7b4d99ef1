"""Nearest `centers`, exact `sums` by cluster, and k-means++ `seeding`."""

# ruff: noqa: F401
from gpuclust.backend.cpu.kmeans.centers import center_search
from gpuclust.backend.cpu.kmeans.inertia import own_distances
from gpuclust.backend.cpu.kmeans.seeding import greedy_seeds
from gpuclust.backend.cpu.kmeans.sums import group_sums, running_means
