"""Points, and the rows at which the tests over blocks cut them."""

import numpy as np
from sklearn.datasets import make_blobs

from gpuclust.backend.cpu.backend import CpuBackend

CPU = CpuBackend()
CUTS = [1, 90, 91, 200]
MANY_CUTS = list(range(23, 300, 23))


def blobs(d=2, n=300, centers=6, **options):
    return make_blobs(n, d, centers=centers, random_state=0, **options)[0].astype(np.float32)
