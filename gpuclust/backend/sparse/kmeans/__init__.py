"""The `KMeansPrimitives` on sparse rows. Centres are dense."""

# ruff: noqa: F401
from gpuclust.backend.sparse.kmeans.centers import center_search, own_distances
from gpuclust.backend.sparse.kmeans.seeding import greedy_seeds
from gpuclust.backend.sparse.kmeans.sums import group_sums, running_means
