"""Each form of the byte products that this processor can run gives NumPy's sums."""

import os
import subprocess
import sys

import pytest

from gpuclust.jit import internals

CHECK = """
import numba, numpy as np
from gpuclust.jit.byte_products import IS_FAST, LARGEST, PANEL, TILE_ROWS, tile_products
from gpuclust.jit.byte_products import NARROW_ROWS, narrow_products

rng = np.random.default_rng(0)
rows = rng.integers(128 - LARGEST, 129 + LARGEST, size=(9, 40), dtype=np.uint8)
points = rng.integers(-LARGEST, LARGEST + 1, size=(PANEL, 40), dtype=np.int8)
rows[0], points[0], points[1] = 128 + LARGEST, -LARGEST, LARGEST
chosen, starts = np.array([0, 8, 3, 3, 1, 5])[:TILE_ROWS], rng.integers(-99, 99, PANEL, "i4")
out = np.empty((TILE_ROWS, PANEL), np.int32)
run = numba.njit(lambda a, b, c, d, e, f: tile_products(a, b, c, d, e, f))
run(rows.view(np.int32), chosen * 10, points.view(np.int32).T.copy(), 7, starts, out)
assert (out == rows[chosen, :28].astype(int) @ points[:, :28].T + starts).all()
chosen, out = np.resize(chosen, NARROW_ROWS), np.empty((NARROW_ROWS, 16), np.int32)
run = numba.njit(lambda a, b, c, d, e, f: narrow_products(a, b, c, d, e, f))
run(rows.view(np.int32), chosen * 10, points[:16].view(np.int32).T.copy(), 7, starts, out)
assert (out == rows[chosen, :28].astype(int) @ points[:16, :28].T + starts[:16]).all()
print(IS_FAST, PANEL)
"""


@pytest.mark.parametrize(
    ("features", "printed"),
    [
        ("", "False 16"),
        ("+avx2", "True 16"),
        ("+avx2,+avx512f", "False 16"),
        ("+avx2,+avxvnni", "True 16"),
        ("+avx512f,+avx512vnni", "True 64"),
    ],
)
def test_products_equal_numpys(features, printed):
    if features and not set(features.split(",")) <= set(internals.processor_features()):
        pytest.skip("this processor lacks the instruction")
    chosen = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    output = subprocess.check_output([sys.executable, "-c", CHECK], env=os.environ | chosen)
    assert output.decode().strip() == printed


CALLER = """
import numpy as np
from gpuclust.backend.cpu.search import code_lists
lists = code_lists(np.full((16, 64), 128, np.uint8), None, 16)
rows = np.arange(16, dtype=np.int32)
"""


def test_a_new_loop_can_call_products_from_the_disk_cache(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    meet = "lists.meet(rows, np.array([[0, 16, 0, 16]]))"
    meet_linked = "links = np.tile(rows, (16, 1)); lists.meet_linked(links, links - 16, 4)"
    for call in (meet, meet_linked):
        subprocess.run([sys.executable, "-c", CALLER + call], env=environment, check=True)
