"""The intervals of int16 products hold the distance, even where all roundings point one way."""

import numpy as np
import pytest

from gpuclust.backend.cpu.distances.frames import Frame
from gpuclust.backend.cpu.kmeans import quantized
from tests import oracles


@pytest.mark.parametrize("d", [17, 64, 1000])
def test_intervals_hold_the_distance(d):
    # In its own unit, every coordinate of a row but the first lies just beside a half.
    level = np.floor(32000 / np.sqrt(d)) - 1
    X = np.ones((4, d)) * (level + np.array([[0.499], [0.501], [0.499], [0.501]]))
    X[:, 0] = np.sqrt(32000**2 - np.square(X[:, 1:]).sum(axis=1))
    X *= [[1], [3], [-1], [-1e-3]]
    points = quantized.quantize(Frame(np.zeros(d), 1.0), X)
    columns = points.pairs.view(np.int16).astype(np.int64)
    for (i, j), reduced in np.ndenumerate(oracles.reduced_distances(X, X)):
        low = quantized.lower_bound(points, i, points, j, columns[i] @ columns[j])
        assert low <= reduced <= quantized.upper_bound(points, i, points, j, low)
