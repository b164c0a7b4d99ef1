"""No launch may be long, however many pairs a job has.

The emulator cannot run a long launch, so these tests shrink the time that one is allowed.
"""

from functools import partial

import numpy as np
import pytest

import gpuclust
from gpuclust.backend.cuda import pacing
from tests.backend import hard_points
from tests.backend.index_checks import check_every_search
from tests.counts.fits import Fit, count, fitting, groups, metered, silhouette
from tests.emulator import meter

pytestmark = pytest.mark.emulated

_RTX_4090_MULTIPROCESSORS = 128


def copies(n, d, count=7):
    """Copies of a few points. Pairs of copies are too near for anything but float64."""
    return groups(count, d)[np.arange(n) % count]


def close_pairs(X, device, both=True):
    return gpuclust.pairs_within(X, 1.0, X + 1 if both else None, metric="manhattan", device=device)


# Each fit's quadratic kernel, and the seconds that a launch is allowed.
_QUADRATIC = {
    "DifferenceSearch": (Fit(close_pairs, groups, 1100, 17), 5e-6),
    "DifferenceSearch of pairs": (Fit(partial(close_pairs, both=False), groups, 1100, 17), 5e-6),
    "TwoFloatSegments": (Fit(silhouette, partial(copies, count=1), 600, 8), 3e-4),
    "TwoFloatSegments after products": (Fit(silhouette, copies, 1300, 17), 4e-4),
    "MeasureWithinClusters": (Fit(fitting(gpuclust.DIANA, 2), groups, 500, 8), 1e-4),
}


@metered
@pytest.mark.parametrize("name", _QUADRATIC)
def test_launches_stay_short_when_early_ones_seem_free(name, monkeypatch):
    fit, allowed = _QUADRATIC[name]
    monkeypatch.setattr(pacing, "LAUNCH_SECONDS", allowed)
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", 1e9)
    counters = count(fit, "sm_89", metered=True)
    times = [
        max(meter.seconds(work)[:3]) * _RTX_4090_MULTIPROCESSORS / 2
        for kernel, work in counters.work
        if kernel == f"run_{name.split()[0]}"
    ]
    assert max(times) < 3 * allowed < sum(times)


@pytest.mark.parametrize(("traversal", "p", "columns"), [("product", 2, 33), ("difference", 1, 9)])
def test_a_sweep_in_parts_finds_the_same(emulator, monkeypatch, traversal, p, columns):
    monkeypatch.setattr(pacing, "LAUNCH_SECONDS", 1e-9)
    card = emulator("sm_89", 3)
    X = hard_points.points(hard_points.lattice, 1400, columns, "float32")
    check_every_search(card.backend, X[:300], X[300:], p, traversal)
    assert sum(card.counters.launches.values()) > 45


@pytest.mark.parametrize("name", ["KMeans", "HDBSCAN", "DIANA"])
def test_short_launches_change_no_label(emulator, monkeypatch, name):
    X = groups(150, 20)
    settings = {"KMeans": {"n_clusters": 140, "init": X[:140], "max_iter": 2}}.get(name, {})
    model = partial(getattr(gpuclust, name), **settings)
    monkeypatch.setattr(pacing, "LAUNCH_SECONDS", 1e-9)
    emulator("sm_89", 3)
    want = model(device="reference").fit_predict(X)
    np.testing.assert_array_equal(model(device="cuda").fit_predict(X), want)


def test_partners_in_parts_give_the_same_tree(emulator, monkeypatch):
    monkeypatch.setattr(pacing, "LAUNCH_SECONDS", 1e-9)
    launches = emulator("sm_89", 3).counters.launches
    tree = partial(gpuclust.linkage, groups(50, 5), "centroid")
    np.testing.assert_array_equal(tree(device="cuda"), tree(device="reference"))
    assert launches["run_FindPartners"] - launches["run_ChoosePairs"] >= 50 // 2


def test_loose_tiles_in_parts_give_the_same_silhouette(emulator, monkeypatch):
    X = copies(700, 17) + 0.2 * groups(700, 17)
    monkeypatch.setattr(pacing, "LAUNCH_SECONDS", 2e-4)
    launches = emulator().counters.launches
    assert silhouette(X, "cuda") == pytest.approx(silhouette(X, "reference"), abs=1e-6)
    assert launches["run_TwoFloatSegments"] > launches["run_ProductSegments"] > 0
