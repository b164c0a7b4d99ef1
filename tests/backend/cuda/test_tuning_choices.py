"""The choices that `benchmarks.tile_shapes` times must exist, and must not change a result."""

from numpy.testing import assert_array_equal

from benchmarks import tile_shapes
from gpuclust.backend.cuda import sources
from tests.counts.fits import groups, kmeans


def test_every_constant_can_be_set(emulator):
    device = emulator().backend.device
    for places in tile_shapes.CONSTANTS.values():
        for place, values in places.items():
            with tile_shapes.constant(device, place, values[0]):
                pass


def test_every_kernel_that_selects_constants_exists():
    kernels = {kernel for names in tile_shapes.CONSTANTS for kernel in names.split("|")}
    assert kernels <= sources.declarations().keys()


def test_no_choice_changes_the_labels(emulator):
    X, fit = groups(300, 20), kmeans(30, 2, given=False)
    expected, tried = fit(X, "cpu").labels_, []
    for name, patch in tile_shapes.settings(emulator().backend.device, lambda: fit(X, "cuda")):
        with patch:
            assert_array_equal(fit(X, "cuda").labels_, expected, name)
        tried.append(name)
    assert {"rounds.FEWEST_SPARED = 0", "kmeans.sums._BLOCKS_PER_MULTIPROCESSOR = 4"} < set(tried)
    assert any("stages=1" in name for name in tried)
