"""External scores against scikit-learn, brute force and exact arithmetic."""

import math
import sys
from fractions import Fraction
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import cluster as reference

from gpuclust import metrics, progress
from gpuclust.algorithms import matching
from gpuclust.algorithms.contingency import Contingency

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

SHARED = [
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "completeness_score",
    "contingency_matrix",
    "fowlkes_mallows_score",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "mutual_info_score",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "rand_score",
    "v_measure_score",
]
rng = np.random.default_rng(0)
CLASSES = rng.integers(7, size=3000)
PAIRS = {
    "related": (CLASSES, np.where(rng.random(3000) < 0.6, CLASSES, rng.integers(-1, 9, 3000))),
    "many small": (rng.integers(90, size=400), rng.geometric(0.02, 400)),
    "text": (np.array(list("abcdefg"))[CLASSES], CLASSES // 2 * 10**15),
    "narrow integers": (rng.integers(-128, 128, 900).astype(np.int8), CLASSES[:900] > 2),
    "renamed": ([0, 0, 1, 2], [5, 5, 3, 1]),
    "one cluster": ([0, 1, 1, 2], [0, 0, 0, 0]),
    "one of each": ([3, 3], [1, 1]),
    "single rows": ([0, 0, 1, 1], [0, 1, 2, 3]),
    "independent": ([0, 0, 1, 1], [0, 1, 0, 1]),
    "one row": ([0], [4]),
}


@pytest.mark.parametrize("case", PAIRS)
def test_equal_to_scikit_learn(case):
    for name in SHARED:
        ours, theirs = (getattr(module, name)(*PAIRS[case]) for module in (metrics, reference))
        assert_allclose(ours, theirs, atol=1e-10, err_msg=name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((SHARED[i], {"average_method": m}) for i in (0, 8) for m in ("min", "geometric", "max")),
        ("v_measure_score", {"beta": 3.0}),
        ("contingency_matrix", {"eps": 0.5}),
        ("mutual_info_score", {"contingency": np.array([[5, 0, 1], [0, 0, 0], [2, 9, 0]])}),
    ],
)
def test_options_equal_scikit_learn(name, options):
    ours, theirs = (getattr(m, name)(*PAIRS["related"], **options) for m in (metrics, reference))
    assert_allclose(ours, theirs, atol=1e-10)


@pytest.mark.parametrize("case", ["related", "many small"])
def test_labels_on_the_device(backend, device, case):
    a, b = PAIRS[case]
    found = metrics.contingency_matrix(backend.asarray(a * 1.0), backend.asarray(b), device=device)
    assert_array_equal(found, reference.contingency_matrix(a, b))


def test_objects_and_categories():
    text, numbers = PAIRS["text"]
    for labels in (text.astype(object), pd.Series(text), pd.Categorical(text)):
        assert_array_equal(
            metrics.contingency_matrix(labels, numbers), reference.contingency_matrix(text, numbers)
        )


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 4)])
def test_maximum_matching_is_the_best_of_all_pairings(shape):
    for seed in range(10):
        a, b = np.random.default_rng(seed).integers(shape, size=(14, 2)).T
        table = np.zeros((5, 5))
        np.add.at(table, (a, b), 1)
        best = max(table[range(5), order].sum() for order in permutations(range(5)))
        assert metrics.maximum_matching_score(a, b) == best / 14


@pytest.mark.parametrize(("n", "shape"), [(90, (60, 50)), (400, (40, 70)), (5000, (30, 30))])
def test_maximum_matching_equals_a_dense_assignment(n, shape):
    for seed in range(30):
        a, b = (np.random.default_rng(seed).random((n, 2)) ** (1 + seed % 3) * shape).astype(int).T
        table = reference.contingency_matrix(a, b)
        best = table[linear_sum_assignment(table, maximize=True)].sum()
        assert metrics.maximum_matching_score(a, b) == best / n


@pytest.mark.parametrize("size", [2, 3])
def test_maximum_matching_reads_each_cell_a_few_times_and_reports_progress(monkeypatch, size):
    n, reports = 60_000, []
    monkeypatch.setattr(matching, "SLICE_CELLS", n // 2)
    classes = np.arange(n) // size
    with progress.reporting(lambda *report: reports.append(report)):
        score = metrics.maximum_matching_score(
            classes, np.random.default_rng(0).permutation(classes)
        )
    assert score == pytest.approx(1 / size, abs=1e-3)  # a regular graph has a perfect matching
    assert 2 <= len(reports) < 40


def test_f_measure_does_not_depend_on_the_names_of_tied_classes():
    clusters = [0, 0, 1, 1]
    assert metrics.f_measure_score([0, 1, 1, 1], clusters) == pytest.approx((2 / 3 + 4 / 5) / 2)
    assert metrics.f_measure_score([1, 0, 0, 0], clusters) == pytest.approx((2 / 3 + 4 / 5) / 2)


def test_counts_stay_exact_at_a_billion_rows():
    counts = np.array([45, 5, 12, 38]) * 10**7
    table = Contingency(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), counts)
    cells, rows, columns, every = (
        sum(math.comb(int(v) * 10**7, 2) for v in part)
        for part in ([45, 5, 12, 38], [50, 50], [57, 43], [100])
    )
    chance = Fraction(rows * columns, every)
    assert table.pairs.both == cells
    assert table.adjusted_rand() == float((cells - chance) / (Fraction(rows + columns, 2) - chance))
    # Chance information tends to (classes - 1) (clusters - 1) / (2 n).
    entropy = table.mutual_info() / table.normalized_mutual_info()
    expected = (table.mutual_info() - 0.5e-9) / (entropy - 0.5e-9)
    assert table.adjusted_mutual_info() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([0, 1], [0, 1, 2], "labels_pred has 3 labels, but there are 2 rows"),
        ([[0], [1]], [0, 1], "labels_true must be 1D"),
        ([0, np.nan], [0, 1], "labels_true is NaN in row 1"),
        (["a", np.nan], [0, 1], "labels_true is NaN in row 1"),
        (np.array(["2020", "NaT"], "M8[D]"), [0, 1], "labels_true is NaN in row 1"),
        (np.array(["a", np.nan], np.dtypes.StringDType(na_object=np.nan)), [0, 1], "missing"),
        (["a", None], [0, 1], "labels_true has missing labels"),
    ],
)
def test_bad_labels_are_named(a, b, message):
    with pytest.raises(ValueError, match=message):
        metrics.rand_score(a, b)


def test_labels_may_be_a_series_of_cudf(monkeypatch):
    class Series:
        def to_pandas(self):
            return pd.Series(["a", "b", "b"])

    monkeypatch.setitem(
        sys.modules, "cudf", SimpleNamespace(DataFrame=Series, Series=Series, Index=Series)
    )
    assert metrics.adjusted_rand_score(Series(), [4, 7, 7]) == 1
