"""The silhouette over blocks, against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from gpuclust.algorithms.distances.blockwise_silhouette import silhouette
from gpuclust.backend.norms import Form
from tests.algorithms.blocked_points import CUTS, blobs
from tests.algorithms.serial_blocks import SerialBlocks


@pytest.mark.parametrize("sizes", [[150, 150], [280, 1, 19], [3] * 100, [40, 60, 100]])
def test_silhouette_agrees_with_scikit_learn(backend, sizes):
    X, groups = blobs(), np.full(300, -1, np.int32)
    groups[: sum(sizes)] = np.repeat(np.arange(len(sizes)), sizes)
    groups = groups[np.argsort(np.argsort(X[:, 0]))]
    got = silhouette(
        SerialBlocks(backend, X, CUTS), np.split(groups, CUTS), np.array(sizes), 2, Form.ROOT
    )
    kept = groups >= 0
    assert got == pytest.approx(metrics.silhouette_score(X[kept], groups[kept]), abs=1e-6)
