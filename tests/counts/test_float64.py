"""float64 is left only the doubts, on a card where it is slow."""

import pytest

from tests.counts.fits import FITS, count, kmeans, metered
from tests.emulator import meter

pytestmark = [pytest.mark.emulated, metered]


def work_of(kernel, fit):
    launches = count(fit, "sm_89", metered=True).work
    return meter.total(work for name, work in launches if name == f"run_{kernel}")


@pytest.mark.parametrize(
    ("kernel", "fit"),
    [
        ("NearestNarrowCenter", FITS["kmeans/narrow-64"]._replace(call=kmeans(64, 1), n=2000)),
        ("TwoFloatSegments", FITS["silhouette/narrow"]._replace(n=400)),
        ("TwoFloatDistances", FITS["distances"]._replace(n=128)),
    ],
)
def test_float64_takes_under_a_quarter_of_the_projected_time(kernel, fit):
    assert meter.float64_share(work_of(kernel, fit)) < 0.25


def test_a_search_of_float64_points_measures_few_pairs_beyond_its_results():
    fit = FITS["knn/manhattan"]._replace(n=600, d=32)
    # A row measures its first group whole, then about 10 ln(600 / 32) more. A coordinate takes 2.
    assert work_of("DifferenceSearch", fit).float64 < 100 * fit.n * 2 * fit.d


def test_a_tree_of_float64_points_compares_in_float32():
    work = work_of("TreeSearch", FITS["dbscan/float64"]._replace(n=4200))
    assert work.float64 < work.float32 / 10


def test_a_card_with_fast_float64_makes_no_copy():
    assert "run_CopyToFloat32" not in count(FITS["knn/manhattan"]._replace(n=100), "sm_90").launches
