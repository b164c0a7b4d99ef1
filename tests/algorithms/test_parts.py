import numpy as np
from numpy.testing import assert_array_equal

from gpuclust.algorithms.parts import Parts, as_part
from gpuclust.backend.cpu.backend import CpuBackend
from tests.algorithms.serial_blocks import SerialBlocks
from tests.peak_memory import traced


def test_regrouping_keeps_no_object_for_each_pair_of_blocks():
    count, X = 150, np.random.default_rng(0).random((3000, 2))
    blocks = SerialBlocks(CpuBackend(), X, range(20, len(X), 20))
    sources = [blocks.submit(i, as_part, block, None) for i, block in enumerate(blocks.handles)]
    parts, peak = traced(Parts, blocks, sources, lambda part: part.rows % count)
    assert peak < 64 * count**2
    for number, part in parts.handles.items():
        assert_array_equal(part.points, X[number::count])
