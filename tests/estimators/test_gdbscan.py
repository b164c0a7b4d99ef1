import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import DBSCAN, GDBSCAN, STDBSCAN, Equal, Within
from gpuclust.estimators import _conditions
from tests import oracles

RNG = np.random.default_rng(0)
N = 300
PLANE = RNG.integers(0, 24, (N, 2)).astype(float)
DAYS, KINDS = RNG.integers(0, 30, N), RNG.integers(0, 3, N)
WEIGHTS = RNG.integers(-1, 5, N) / 2
DATES = np.datetime64("2020-01-01") + DAYS
X = np.column_stack([PLANE, DAYS, KINDS])
IN_SPACE, IN_TIME = oracles.reduced_distances(PLANE) <= 9, abs(DAYS[:, None] - DAYS) <= 4
ALIKE = KINDS[:, None] == KINDS


def assert_clusters(model, near, min_weight, weights=None):
    labels, core = oracles.dbscan(~near, 0, min_weight, weights)
    assert labels.max() > 1 and labels.min() == -1 and (~core & (labels >= 0)).any()
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(core))


@pytest.mark.parametrize("estimator", [GDBSCAN, STDBSCAN])
def test_passes_scikit_learns_checks(estimator):
    check_estimator(estimator(device="cpu"), on_skip=None)


def test_one_radius_is_dbscan():
    assert_array_equal(GDBSCAN(Within(1.5)).fit_predict(PLANE), DBSCAN(1.5).fit_predict(PLANE))


def test_radii_attributes_and_a_column_of_weights(device):
    data = np.asfortranarray(np.column_stack([X, WEIGHTS]))
    data.flags.writeable = False
    neighborhood = [Within(3), Within(12, 2), Equal(3)]
    model = GDBSCAN(neighborhood, min_weight=3, weight=-1, device=device).fit(data)
    near = IN_SPACE & ALIKE & (abs(DAYS[:, None] - DAYS) <= 12)
    assert_clusters(pickle.loads(pickle.dumps(model)), near, 3, WEIGHTS)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_may_hold_text_and_dates(library):
    frame = pytest.importorskip(library).DataFrame
    names = np.array(["NA", "DE", "FR"])[KINDS]
    table = frame({"x": PLANE[:, 0], "y": PLANE[:, 1], "land": names, "day": DATES})
    neighborhood = [Within(3, ["x", "y"]), Equal("land"), Within(timedelta(days=12), "day")]
    model = GDBSCAN(neighborhood, min_weight=4).fit(table)
    assert_clusters(model, IN_SPACE & ALIKE & (abs(DAYS[:, None] - DAYS) <= 12), 4)
    assert list(model.feature_names_in_) == ["x", "y", "land", "day"]


def test_identifiers_beyond_float64_stay_distinct():
    ids = 2**62 + np.array([[0], [0], [1], [1], [2]])
    assert_array_equal(GDBSCAN(Equal(0), min_weight=2).fit_predict(ids), [0, 0, 1, 1, -1])


def test_an_infinite_radius_leaves_the_other_conditions():
    model = GDBSCAN([Within(1, [0, 1]), Within(np.inf, 2)], min_weight=4).fit(X)
    assert_clusters(model, oracles.reduced_distances(PLANE) <= 1, 4)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_a_predicate_sees_only_small_tiles(device, monkeypatch, weights):
    monkeypatch.setattr(_conditions, "_TILE_VALUES", 4 * 70**2)
    sizes = []

    def soon_but_not_at_once(A, B):
        sizes.append(max(len(A), len(B)))
        gap = abs(A[:, None, 2] - B[None, :, 2])
        return (gap > 0) & (gap <= 4)

    model = GDBSCAN([Within(3, [0, 1]), soon_but_not_at_once], min_weight=4, device=device)
    near = IN_SPACE & IN_TIME & (DAYS[:, None] != DAYS)
    assert_clusters(model.fit(X, sample_weight=weights), near, 4, weights)
    assert max(sizes) == 70


@pytest.mark.parametrize(
    ("neighborhood", "message"),
    [
        (lambda A, B: A[:, None, 0] < B[:, 0], "not symmetric"),
        (lambda A, B: A[:, 0] == B[:, 0], "must return booleans of shape"),
        (3.0, "must be a Within"),
        ([], "must be a Within"),
        (Within(1, "x"), "asks for the column 'x'"),
        (Within(-1), "radius must be"),
        ([Within(1), Equal(slice(None))], "selects no column"),
        (Within(timedelta(1), 2), "needs datetime64"),
        ([Within(1, metric="precomputed"), Equal(3)], "must be a square"),
    ],
)
def test_bad_neighbourhoods_are_explained(neighborhood, message):
    with pytest.raises(ValueError, match=message):
        GDBSCAN(neighborhood).fit(X)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_missing_attribute_is_refused(gap):
    with pytest.raises(ValueError, match="missing or NaN in row 1"):
        GDBSCAN(Equal(0)).fit(np.array([["a"], [gap]], object))


def test_times_from_a_column_or_beside_the_places(device):
    model = STDBSCAN(3, 4, device=device)
    assert_clusters(model.fit(X[:, :3]), IN_SPACE & IN_TIME, 5)
    model.set_params(eps_time=np.timedelta64(119, "h"))
    assert_clusters(model.fit(PLANE.astype("f4"), times=DATES), IN_SPACE & IN_TIME, 5)


def test_empty_rows_bridge_nothing_under_cosine():
    rows = sparse.csr_array([[1.0, 0], [2, 0], [0, 0], [0, 0], [0, 1], [0, 3]])
    labels = STDBSCAN(1.5, min_samples=2, metric="cosine").fit_predict(rows, times=np.zeros(6))
    assert_array_equal(labels, [0, 0, -1, -1, 0, 0])


def test_precomputed_distances_beside_times(device):
    model = STDBSCAN(9, 4, metric="precomputed", device=device)
    assert_clusters(model.fit(oracles.reduced_distances(PLANE), times=DAYS), IN_SPACE & IN_TIME, 5)


def test_device_arrays_give_device_labels(backend, device):
    data = backend.asarray(X)
    beside = STDBSCAN(3, 4, device=device).fit_predict(data[:, :2], times=data[:, 2])
    model = GDBSCAN([Within(3, [0, 1]), Within(4, 2)], device=device)
    for labels in (beside, model.fit_predict(data)):
        assert isinstance(labels, backend.xp.ndarray)
        assert_array_equal(backend.to_host(labels), oracles.dbscan(~(IN_SPACE & IN_TIME), 0, 5)[0])


def test_times_with_a_zone():
    days = pd.to_datetime(DATES).tz_localize("Asia/Tokyo")
    table = pd.DataFrame({"when": days, "x": PLANE[:, 0], "y": PLANE[:, 1]})
    model = STDBSCAN(3, pd.Timedelta("4D"), time_column="when")
    assert_clusters(model.fit(table), IN_SPACE & IN_TIME, 5)


def test_nanoseconds_decide_across_centuries():
    reach = 10**17
    ticks = (DAYS // 6 - 2) * 30 * reach + DAYS % 6 * reach + RNG.integers(-2, 3, N)
    model = STDBSCAN(5, np.timedelta64(reach, "ns"), min_samples=4)
    exact = ticks.astype(object)
    near = (oracles.reduced_distances(PLANE) <= 25) & (abs(exact[:, None] - exact) <= reach)
    assert_clusters(model.fit(PLANE, times=ticks.view("datetime64[ns]")), near.astype(bool), 4)


def grown(near, core, values, tolerance):
    labels = np.full(len(near), -1)
    for seed in np.flatnonzero(core):
        members = [seed] if labels[seed] < 0 else []
        labels[members] = labels.max() + 1
        for member in members:
            for row in np.flatnonzero(near[member] & (labels < 0) & core[member]):
                if abs(sum(values[members]) / len(members) - values[row]) <= tolerance:
                    labels[row] = labels[seed]
                    members.append(row)
    return labels


def test_values_must_stay_near_the_clusters_mean(device):
    near = (oracles.reduced_distances(PLANE) <= 36) & IN_TIME
    model = STDBSCAN(6, 4, min_samples=9, time_column=2, device=device)
    plain = model.fit_predict(X[:, :3])
    model.set_params(eps_value=0.7, value_column=3)
    assert_array_equal(model.fit_predict(X), grown(near, near.sum(axis=1) >= 9, X[:, 3], 0.7))
    assert model.labels_.max() > plain.max()
    model.set_params(eps_value=np.inf)
    assert_array_equal(model.fit_predict(X[:, :3], values=KINDS), plain)


@pytest.mark.parametrize("tolerance", [0, 0.05, 0.3])
def test_a_drifting_mean_reaches_further_into_a_pile(tolerance):
    n = 400
    values = (np.linspace(0, 2, n) + np.random.default_rng(0).normal(0, 0.02, n)).round(2)
    model = STDBSCAN(eps_value=tolerance, device="cpu")
    labels = model.fit_predict(np.zeros((n, 2)), times=np.zeros(n), values=values)
    assert_array_equal(labels, grown(np.ones((n, n), bool), np.ones(n, bool), values, tolerance))


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"times": DATES}, "has no unit"),
        ({}, {"y": DATES}, r"fit\(X, times="),
        ({}, {"times": DAYS[1:]}, "times must have the shape"),
        ({"eps_time": np.timedelta64(1, "M")}, {"times": DATES}, "in weeks or less"),
        ({"eps_time": timedelta(1)}, {"times": np.full(N, "NaT", "M8[D]")}, "row 0 .* NaT"),
        ({"eps_value": 1}, {}, "goes together"),
        ({"metric": "haversine"}, {"times": DAYS}, "numpy.radians"),
    ],
)
def test_bad_times_are_explained(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        STDBSCAN(**parameters).fit(PLANE, **arguments)


def test_earthquakes_form_258_sequences(shared_data):
    table = pd.read_csv(shared_data / "geo/earthquakes_1965_2016.csv", parse_dates=["date"])
    model = STDBSCAN(100 / 6371, timedelta(days=7), metric="haversine")
    labels = model.fit_predict(np.radians(table[["lat", "lon"]]), times=table["date"])
    sizes = np.bincount(labels[labels >= 0])
    assert (len(sizes), sizes.max()) == (258, 197)


@pytest.mark.parametrize("dtype", [str, bytes, object])
def test_compact_dates_are_days(dtype):
    days = np.array(["20231231", "20240101T2359", "2024-01-04", "20240105"], dtype)
    labels = STDBSCAN(1, timedelta(2), min_samples=2).fit_predict(np.zeros((4, 1)), times=days)
    assert_array_equal(labels, [0, 0, 1, 1])


@pytest.mark.parametrize("text", ["240131", "31012024", "1700000000"])
def test_other_runs_of_digits_are_no_years(text):
    with pytest.raises(ValueError, match="no dates"):
        STDBSCAN(1, timedelta(2)).fit([[0]], times=[text])
