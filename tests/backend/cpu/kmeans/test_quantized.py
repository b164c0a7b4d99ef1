"""The intervals of int16 products hold the distance, even where all roundings point one way."""

import numpy as np
import pytest

from gpuclust.backend.cpu.kmeans import quantized
from tests import oracles


@pytest.mark.parametrize("d", [17, 64, 1000])
def test_intervals_hold_the_distance(d):
    # In its own unit, every coordinate of a row but the first lies just beside a half.
    level = np.floor(32000 / np.sqrt(d)) - 1
    X = np.ones((4, d)) * (level + np.array([[0.499], [0.501], [0.499], [0.501]]))
    X[:, 0] = np.sqrt(32000**2 - np.square(X[:, 1:]).sum(axis=1))
    X *= [[1], [3], [-1], [-1e-3]]
    quantizer = quantized.fit_quantizer(X)._replace(origin=np.zeros(d), scale=1.0)
    points = quantized.quantize(quantizer, X)
    columns = points.pairs.view(np.int16).astype(np.int64)
    for (i, j), reduced in np.ndenumerate(oracles.reduced_distances(X, X)):
        low = quantized.lower_bound(quantizer, points, i, points, j, columns[i] @ columns[j])
        assert low <= reduced <= quantized.upper_bound(quantizer, points, i, points, j, low)
