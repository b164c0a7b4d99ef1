import gzip
import json
from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet
from scipy import sparse

from gpuclust.files.formats import read_table, write_labels
from gpuclust.files.preparation import Preparation
from gpuclust.files.table import ReadOptions
from tests.files.points import points

pl = pytest.importorskip("polars")
xlsxwriter = pytest.importorskip("xlsxwriter")
CalamineWorkbook = pytest.importorskip("python_calamine").CalamineWorkbook

NAMES = ["id", "X", "y", "land", "day"]
ROWS = [
    ["007", 0.1, 2, "NA", "2020-01-31T08:00:00Z"],
    ["010", -3.5, 7, "=1+1", "2020-02-01T00:00:00Z"],
    ["011", 1e-9, 4, 'a,"b"\nc', "2020-02-02T00:00:00Z"],
]
FRAME = pl.DataFrame(ROWS, NAMES, orient="row")
LABELS = np.array([1, -1, 0])
TRIALS = 60


def save_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as workbook:
        dates = workbook.add_format({"num_format": "dd/mm/yyyy"})
        styles = {date: dates, datetime: dates}
        styles[timedelta] = workbook.add_format({"num_format": "[h]:mm:ss"})
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    sheet.write(i, j, cell, styles.get(type(cell)))


SAVERS = {
    "csv": FRAME.write_csv,
    "tsv.gz": lambda path: path.write_bytes(
        gzip.compress(FRAME.write_csv(separator="\t").encode())
    ),
    "parquet": FRAME.write_parquet,
    "jsonl": FRAME.write_ndjson,
    "xlsx": lambda path: save_workbook(
        path, data=[["A title"], [], NAMES, *ROWS], empty=[], notes=[["Read me"]]
    ),
}
LOADERS = {
    "csv": lambda path: pl.read_csv(path, schema_overrides={"id": pl.String}).rows(),
    "parquet": lambda path: pl.read_parquet(path).rows(),
    "xlsx": lambda path: (
        CalamineWorkbook.from_path(path)
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()[1:]
    ),
}


@pytest.mark.parametrize("source", SAVERS)
def test_every_format_gives_the_same_table_and_writes_it_back(tmp_path, source):
    SAVERS[source](tmp_path / f"in.{source}")
    table = read_table(tmp_path / f"in.{source}")
    features = points(table)
    assert features.used == ["X", "y"]
    assert_array_equal(features.X, [row[1:3] for row in ROWS])
    assert table.texts("LAND").tolist() == [row[3] for row in ROWS]
    assert table.times("day")[0] == np.datetime64("2020-01-31T08")
    for ending, load in LOADERS.items():
        write_labels(tmp_path / f"out.{ending}", table, LABELS)
        written = [list(row) for row in load(tmp_path / f"out.{ending}")]
        assert written == [[*row, label] for row, label in zip(ROWS, LABELS, strict=True)]
    assert sum("'land' as a formula" in note for note in table.notes) == 1


@pytest.mark.parametrize("source", [*SAVERS, "npz"])
def test_a_damaged_file_is_refused(tmp_path, source):
    path = tmp_path / f"in.{source}"
    path.write_bytes(b"\x89PK\xff\xfe" * 9)
    with pytest.raises(ValueError, match=path.name):
        read_table(path)


def test_lists_of_numbers_are_coordinates(tmp_path):
    path = tmp_path / "in.parquet"
    duckdb.sql(
        "SELECT [i, i / 2]::FLOAT[] AS vector, i = 1 AS odd FROM range(3) t(i)"
    ).write_parquet(str(path))
    assert_array_equal(
        points(read_table(path)).X, np.float32([[0, 0], [1, 0.5], [2, 1]]), strict=True
    )


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"x": 1}, "row 3, column 'v' is empty"),
        ({"x": 1, "v": [1]}, "row 3, column 'v' holds a list of 1"),
        ({"x": 1, "v": [1, None]}, "row 3, column 'v' holds"),
        ({"x": "oops", "v": [1, 2]}, "row 3, column 'x' holds 'oops'"),
        ({"x": None, "v": [1, 2]}, "row 3, column 'x' is empty"),
    ],
)
def test_bad_records_are_named(tmp_path, last, message):
    rows = [{"x": 2.5, "v": [1, 2]}, {"v": [3, 4], "x": 7}, last]
    (tmp_path / "in.jsonl").write_text("\ufeff" + "\r\n\n".join(map(json.dumps, rows)), "utf-8")
    with pytest.raises(ValueError, match=message):
        points(read_table(tmp_path / "in.jsonl"), ["x", "v"])


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = tmp_path / "in.xlsx"
    save_workbook(
        path, notes=[["hello", "there"]], data=[["x", "day"], [1.5, datetime(2020, 2, 1)]]
    )
    with pytest.raises(ValueError, match="--sheet: notes, data"):
        read_table(path)
    assert read_table(path, ReadOptions(sheet="data")).times("day") == np.datetime64("2020-02-01")


def test_parquet_keeps_the_types_and_the_index_of_a_data_frame(tmp_path):
    pd = pytest.importorskip("pandas")
    columns = {
        "x": np.float16([1, 2.5, 3]),
        "size": pd.Categorical(["S", "L", "S"], ["S", "M", "L"], ordered=True),
        "when": pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo", unit="ns"),
        "wait": pd.to_timedelta([1, 2, 3], unit="min"),
    }
    frame = pd.DataFrame(columns, pd.Index([70, 3, 12], name="id"))
    frame.to_parquet(tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet")
    (tmp_path / "in.parquet").unlink()
    write_labels(tmp_path / "out.parquet", table, LABELS)
    written = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(written, frame.assign(cluster=LABELS))


def test_parquet_keeps_blank_rows_and_the_types_that_arrow_lacks(tmp_path):
    source, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
    for column in ("i", "to_days(i)"):
        rows = duckdb.sql(f"SELECT {column} AS x FROM (VALUES (1), (NULL), (5), (7)) t(i)")
        rows.write_parquet(str(source))
        write_labels(output, read_table(source), LABELS)
        expected = [(*row, n) for row, n in zip(rows.fetchall(), [1, None, -1, 0], strict=True)]
        assert duckdb.read_parquet(str(output)).fetchall() == expected
    FRAME.with_columns(big=pl.lit(1, pl.Int128)).write_parquet(source)
    write_labels(output, read_table(source), LABELS)
    assert pl.read_parquet(output)["cluster"].to_list() == LABELS.tolist()


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_a_workbook_keeps_its_dates_flags_and_digits_stored_as_text(tmp_path, ending):
    rows = [
        [1.5, date(2020, 2, i), datetime(2020, 3, i, 8, 30), i == 2, f"7{i}", f"2020-01-0{i}"]
        for i in (1, 2, 3)
    ]
    save_workbook(tmp_path / "in.xlsx", data=[["A title"], [], list("abcdef"), *rows])
    write_labels(tmp_path / f"out.{ending}", read_table(tmp_path / "in.xlsx"), LABELS)
    written = [list(row[:-1]) for row in LOADERS[ending](tmp_path / f"out.{ending}")]
    assert repr(written) == repr(rows)


def test_a_sparse_matrix_stays_sparse(tmp_path):
    matrix = sparse.random_array((3, 10**5), density=1e-4, rng=0)
    sparse.save_npz(tmp_path / "in.npz", matrix)
    table = read_table(tmp_path / "in.npz")
    X = points(table).X
    assert X.format == "csr" and (matrix != X).nnz == 0
    write_labels(tmp_path / "out.csv", table, LABELS)
    assert (tmp_path / "out.csv").read_text() == "cluster\n1\n-1\n0\n"


@pytest.mark.parametrize("name", ["in.npy", "in.npz", "in.csv.gz", "in.jsonl.gz"])
def test_damage_behind_a_sound_beginning_is_refused(tmp_path, name):
    path = tmp_path / name
    if name == "in.npy":
        np.save(path, np.eye(2))
        path.write_bytes(path.read_bytes().replace(b"(2, 2)", b"(2, 2 "))
    else:
        if name == "in.npz":
            sparse.save_npz(path, sparse.eye_array(2, format="csr"))
        else:
            path.write_bytes(gzip.compress(FRAME.write_csv().encode()))
        start = 61 if name == "in.npz" else 10  # of the first compressed stream
        path.write_bytes(path.read_bytes()[:start] + b"\xff" + path.read_bytes()[start + 1 :])
    with pytest.raises(ValueError, match=name):
        read_table(path)


def test_a_sparse_vector_and_numbers_saved_as_text_are_coordinates(tmp_path):
    sparse.save_npz(tmp_path / "in.npz", sparse.coo_array(np.array([1.0, 0, 2])))
    assert_array_equal(points(read_table(tmp_path / "in.npz")).X.toarray(), [[1], [0], [2]])
    np.save(tmp_path / "in.npy", [["1.5", "a"], ["2", "b"]])
    X = points(read_table(tmp_path / "in.npy"), None, {"1": "the truth"}).X
    assert_array_equal(X, [[1.5], [2]], strict=True)


def test_an_index_of_pandas_and_repeated_identifiers_are_no_coordinates(tmp_path):
    columns = {"__index_level_0__": [70, 3, 12], "userId": [5, 5, 9], "humid": [5, 5, 9]}
    pl.DataFrame(columns).write_parquet(tmp_path / "in.parquet")
    assert points(read_table(tmp_path / "in.parquet")).used == ["humid"]


def test_a_workbook_keeps_its_durations_and_mixed_columns(tmp_path):
    waits = [timedelta(hours=26, seconds=5), timedelta(minutes=90), timedelta(0)]
    rows = [*map(list, zip([1.5, 2.5, 1e20], waits, [7.0, "n/a", date(2020, 2, 1)], strict=True))]
    save_workbook(tmp_path / "in.xlsx", data=[["x", "wait", "mixed"], *rows])
    table = read_table(tmp_path / "in.xlsx")
    for ending in LOADERS:
        write_labels(tmp_path / f"out.{ending}", table, LABELS)
    assert repr([row[:-1] for row in LOADERS["xlsx"](tmp_path / "out.xlsx")]) == repr(rows)
    assert pl.read_parquet(tmp_path / "out.parquet")["wait"].to_list() == waits
    assert pl.read_csv(tmp_path / "out.csv")["wait"][0] == "26:00:05"


def test_numbers_stored_as_such_are_never_read_as_thousands(tmp_path):
    save_workbook(tmp_path / "in.xlsx", data=[["x", "y"], [1.125, "1,5"], [950, "2,5"]])
    (tmp_path / "in.jsonl").write_text('{"x": 1.125, "y": "1,5"}\n{"x": "950", "y": "2,5"}')
    for name in ("in.xlsx", "in.jsonl"):
        assert_array_equal(points(read_table(tmp_path / name), ["x"]).X, [[1.125], [950]])
        table = read_table(tmp_path / name, ReadOptions(decimal=","))
        assert_array_equal(points(table).X, [[1.125, 1.5], [950, 2.5]])


def test_a_sheet_may_hold_grouped_digits_as_text_beside_numbers(tmp_path):
    save_workbook(tmp_path / "in.xlsx", data=[["x", "y"], [1.5, 1.5], ["1,200.5", "1,200"]])
    table = read_table(tmp_path / "in.xlsx")
    assert_array_equal(points(table, ["x"]).X, [[1.5], [1200.5]])
    with pytest.raises(ValueError, match=r"'1,200'.*--decimal"):
        points(table, ["y"])


def test_a_wide_sparse_matrix_gets_no_name_for_each_column(tmp_path):
    cells = ([1.0, 2, 3, 4], ([0, 1, 2, 2], [0, 5, 6, 10**8 - 1]))
    sparse.save_npz(tmp_path / "in.npz", sparse.csr_array(cells, shape=(3, 10**8)))
    table = read_table(tmp_path / "in.npz")
    prepared = Preparation().fit(table, {"5": "the truth"})
    assert prepared.used == ["0..4", "6..99999999"]
    for X in (prepared.X, prepared.preparation.apply(table).X):
        assert X.indices.tolist() == [0, 5, 10**8 - 2] and X.data.tolist() == [1, 3, 4]
    assert table.labels("5", "--truth").values.tolist() == [0, 2, 0]


@pytest.mark.parametrize("ending", ["csv.gz", "jsonl.gz", "xlsx", "npz", "parquet"])
def test_no_damage_to_a_packed_file_changes_a_number(tmp_path, ending):
    rng, path = np.random.default_rng(0), tmp_path / f"in.{ending}"
    X = rng.random((300, 2)).round(6)
    frame = pl.DataFrame(X, ["x", "y"], orient="row")
    if ending == "xlsx":
        save_workbook(path, data=[frame.columns, *frame.rows()])
    elif ending == "npz":
        sparse.save_npz(path, sparse.csr_array(X))
    elif ending == "parquet":
        parquet.write_table(frame.to_arrow(), path, write_page_checksum=True)
    else:
        text = frame.write_csv() if ending == "csv.gz" else frame.write_ndjson()
        path.write_bytes(gzip.compress(text.encode(), mtime=0))
    whole, refused = path.read_bytes(), 0
    # Parquet has checksums for its pages, but none for the footer.
    end = len(whole) - (
        parquet.read_metadata(path).serialized_size + 8 if ending == "parquet" else 0
    )
    for trial in range(TRIALS):
        content, at = bytearray(whole), rng.integers(1, end)
        content[at] ^= 1 << rng.integers(8)
        path.write_bytes(content if trial % 4 else whole[:at])
        try:
            found = points(read_table(path)).X
        except ValueError as error:
            assert path.name in str(error)
            refused += 1
        else:
            assert trial % 4, "a truncated file was read"
            assert_array_equal(sparse.csr_array(found).toarray(), X)
    assert refused > TRIALS / 2


@pytest.mark.parametrize("ending", ["csv", "npy"])
@pytest.mark.parametrize(("unit", "digits"), [("s", 0), ("ms", 3), ("us", 6), ("ns", 9)])
def test_a_count_since_1970_is_read_in_its_unit(tmp_path, ending, unit, digits):
    moments = np.array(["1965-01-02", "2026-03-01T10:00:00.123456"], f"datetime64[{unit}]")
    counts, path = moments.view(np.int64), tmp_path / f"in.{ending}"
    np.save(path, counts) if ending == "npy" else np.savetxt(path, counts, "%d")
    for spelling in ("unix", f"unix-{unit}"):
        assert_array_equal(read_table(path).times("0", spelling), moments)
    if digits:
        with pytest.raises(ValueError, match="too large for seconds"):
            read_table(path).times("0", "unix-s")


@pytest.mark.parametrize("counts", [[1772400000000, 1772400000], [5 * 10**10, 6 * 10**10]])
def test_counts_of_a_doubtful_unit_are_refused(tmp_path, counts):
    np.savetxt(tmp_path / "in.csv", counts, "%d")
    with pytest.raises(ValueError, match=f"{counts[1]}.*unix-ms for milliseconds"):
        read_table(tmp_path / "in.csv").times("0", "unix")
