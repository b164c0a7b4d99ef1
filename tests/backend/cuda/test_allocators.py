"""Memory on a GPU after `import cuml` has made RMM CuPy's allocator."""

import numpy as np
import pytest

from gpuclust.execution import selection

MIB = 1 << 20


@pytest.mark.parametrize("used", [0, 20 * MIB, 50 * MIB])
@pytest.mark.parametrize("pool", [0, 32 * MIB, 64 * MIB])
def test_the_unused_part_of_the_pool_is_free(emulator, pool, used):
    card = emulator(memory=64 * MIB, rmm_pool=pool, fresh=True)
    held = card.cupy.empty(used, np.uint8)
    left = 64 * MIB - held.nbytes
    assert left / 2 <= card.backend.free_bytes() <= left


def test_a_lack_of_memory_is_explained(emulator):
    card = emulator(memory=MIB, rmm_pool=MIB, fresh=True)
    expected = pytest.raises(MemoryError, match=r"cuda:0 ran out of memory.*bad_alloc")
    with expected, selection.activated(card.backend):
        card.cupy.empty(2 * MIB, np.uint8)
