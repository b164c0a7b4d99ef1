import numpy as np
import pyarrow
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing

from gpuclust.files import units
from gpuclust.files.formats import read_table
from gpuclust.files.preparation import Preparation

X = np.array([[1.0, 50, 3], [2.5, 70, 3], [4, 20, 3], [9, 10, 3]])


@pytest.fixture
def read(tmp_path):
    def read(header, *rows):
        lines = [
            header,
            *(row if isinstance(row, str) else ";".join(map(str, row)) for row in rows),
        ]
        (tmp_path / "in.csv").write_text("\n".join(lines))
        return read_table(tmp_path / "in.csv")

    return read


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [
        ("standard", preprocessing.StandardScaler),
        ("minmax", preprocessing.MinMaxScaler),
        ("robust", preprocessing.RobustScaler),
    ],
)
def test_new_rows_are_prepared_as_the_fitted_ones(read, scale, scaler):
    table = read("a;b;c;kind", *np.c_[X, [5, 5, 6, 6]])
    prepared = Preparation(scale=scale).fit(table, {"KIND": "the truth"})
    assert prepared.left_out == [("kind", "the truth")]
    assert_allclose(prepared.X, scaler().fit_transform(X))
    later = prepared.preparation.apply(read("C;other;B;A", "3;0;70;2.5"))
    assert_array_equal(later.X, prepared.X[[1]])


@pytest.mark.parametrize("n", [40, 41])
@pytest.mark.parametrize("missing", [None, "impute"])
@pytest.mark.parametrize("as_lists", [False, True])
def test_imputing_and_scaling_leave_the_columns_in_their_own_units(n, missing, as_lists):
    X = np.random.default_rng(0).normal(50, 9, (n, 2))
    X[:4, 0] = np.nan if missing else 1.5
    columns = {"v": X.tolist()} if as_lists else {"a": X[:, 0].copy(), "b": X[:, 1].copy()}
    table = read_table(pyarrow.table(columns))
    prepared = Preparation(scale="standard", missing=missing).fit(table)
    filled = np.where(np.isnan(X), np.nanmedian(X, axis=0), X)
    assert_allclose(prepared.X, preprocessing.StandardScaler().fit(X).transform(filled))
    assert_array_equal(np.column_stack([each.values for each in prepared.variables]), X)


def test_scaling_keeps_a_matrix_sparse(tmp_path):
    sparse.save_npz(tmp_path / "in.npz", sparse.csr_array(X * (X > 2)))
    scaled = Preparation(scale="minmax").fit(read_table(tmp_path / "in.npz")).X
    assert_allclose(scaled.toarray(), X * (X > 2) / [9, 70, 3])


def test_places_become_radians_or_kilometres(read):
    table = read("lon;lat", "90;0", "0;-90")
    prepared = Preparation(lat="lat", lon="lon").fit(table)
    assert prepared.metric == "haversine"
    assert_allclose(prepared.X, [[0, np.pi / 2], [-np.pi / 2, 0]])
    in_space = Preparation(lat="lat", lon="lon", cartesian=True).fit(table).X
    assert_allclose(in_space, [[0, 6371, 0], [0, 0, -6371]], atol=1e-9)
    with pytest.raises(
        ValueError, match=r"row 2 below the header, column 'lat' holds 91.* swapped"
    ):
        Preparation(lat="lat", lon="lon").fit(read("lat;lon", "1;2", "91;2"))


@pytest.mark.parametrize(
    ("first", "second", "spelling"),
    [
        ("2011-03-01", "2011-03-13T14:30", None),
        ("2011-03-01T09:00:00+09:00", "2011-03-13 14:30:00Z", None),
        ("2011/3/1", "2011/3/13 14:30", None),
        ("01/03/2011", "13/03/2011 14:30", None),
        ("3/1/2011", "3/13/2011 2:30 PM", None),
        ("1.3.2011", "13.03.2011 14:30:00", None),
        ("1 Mar 2011", "March 13, 2011 14:30", None),
        ("01/03/11 00h00", "13/03/11 14h30", "%d/%m/%y %Hh%M"),
        ("1298937600", "1300026600.0", "unix"),
    ],
)
def test_ways_to_spell_a_time(read, first, second, spelling):
    times = read("x;when", f"1;{first}", f"2;{second}").times("when", spelling)
    assert_array_equal(times, np.array(["2011-03-01", "2011-03-13T14:30"], "datetime64[us]"))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("01/01/2011", "01/03/2011", "row 2 .* day or the month"),
        ("13/01/2011", "01/13/2011", "row 2 .* spelt like"),
        ("11/03/13", "11/03/14", "row 1 .* --time-format"),
        ("2011-03-01", "", "row 2 .* is empty"),
        ("2011-03-01", "2011-02-30", "holds '2011-02-30'"),
    ],
)
def test_doubtful_times_are_refused(read, first, second, message):
    with pytest.raises(ValueError, match=message):
        read("x;when", f"1;{first}", f"2;{second}").times("when")


def test_units():
    assert [units.kilometres(text, "") for text in ("25km", "500 M", "1e1mi")] == [
        25,
        0.5,
        16.09344,
    ]
    assert units.microseconds("7d", "") == 7 * 86400 * 10**6
    assert units.microseconds("1h 30min 0.1s", "") == 5400_100_000
    for text in ("7", "7m", "-7d", "7d3", "1,5d"):
        with pytest.raises(ValueError, match="--eps-time needs a number and a unit"):
            units.microseconds(text, "--eps-time")
