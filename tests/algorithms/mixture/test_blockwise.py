"""Mixtures' starts over blocks, against one block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpuclust.algorithms.mixture.initialization import METHODS, initial_mixture
from gpuclust.algorithms.mixture.moments import MixtureRows
from tests.algorithms.blocked_points import CPU, CUTS, blobs
from tests.algorithms.serial_blocks import SerialBlocks


@pytest.mark.parametrize("method", ["kmeans", "k-means++"])
def test_mixtures_refuse_to_seed_where_squares_overflow(method):
    blocks = SerialBlocks(CPU, blobs().astype(float) * 1e200, CUTS)
    with pytest.raises(ValueError, match="X holds a value of magnitude"):
        initial_mixture(MixtureRows(blocks), method, 3, "full", 1e-6, np.random.RandomState(0))


@pytest.mark.parametrize("method", METHODS)
def test_mixture_starts_ignore_blocks(backend, method):
    X, weights = blobs().astype(float), np.random.default_rng(0).uniform(size=300)
    got, expected = (
        initial_mixture(MixtureRows(blocks), method, 3, "full", 1e-6, np.random.RandomState(0))
        for blocks in (SerialBlocks(backend, X, CUTS, weights), SerialBlocks(CPU, X, [], weights))
    )
    for ours, theirs in zip(got[1:], expected[1:], strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)
