"""`gpuclust dedup` on embeddings, texts and places."""

import gzip
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from gpuclust import deduplicate

TEXTS = {
    "The council has approved the new bridge over the river after a long debate": "2020-01-05",
    "the council has approved the new bridge over the river, after a long debate!": "2021-03-01",
    "How to install Python 2": "2020-01-01",
    "How to install Python 3": "2020-01-01",
    "The card is working": "2020-01-01",
    "The card is not working": "2020-01-01",
    "": "2020-01-01",
    "???": "2020-01-01",
    " ???": "2020-01-01",
    "Sorting in C++": "2020-01-01",
    "Sorting in C#": "2020-01-01",
}


@pytest.fixture
def X(cli):
    """Embeddings in groups that are ever less tight, also as a file."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 16))[rng.integers(40, size=200)]
    X = (X + rng.random((200, 1)) * 0.5 * rng.normal(size=X.shape)).astype(np.float32)
    np.save("in.npy", X)
    return X


@pytest.fixture
def texts(cli):
    pd.DataFrame({"title": [*TEXTS], "day": [*TEXTS.values()]}).to_csv("in.csv", index=False)


def test_embeddings(cli, X):
    outcome = cli("dedup in.npy --similarity 0.9 -o out.npy --report report.csv")
    keep, representative = deduplicate(X, 0.1, "cosine")
    assert_array_equal(np.load("out.npy"), X[keep], strict=True)
    assert outcome.fields["kept"] == str(keep.sum())
    for similarity in (0.98, 0.95, 0.9, 0.85, 0.8):
        count = (~deduplicate(X, 1 - similarity, "cosine").keep).sum()
        assert outcome.fields[f"at {similarity}"].startswith(f"{count} (")

    report, cosines = pd.read_csv("report.csv"), 1 - cdist(X, X, "cosine")
    assert_array_equal(report.row, np.flatnonzero(~keep))
    assert_array_equal(report.duplicate_of, representative[~keep])
    assert_allclose(report.similarity, cosines[report.row, report.duplicate_of], atol=1e-6)
    shown = re.findall(r"row (\d+) repeats row (\d+) \(similarity ([\d.]+)\)", outcome.out)
    assert [representative[int(row)] for row, *_ in shown] == [int(each[1]) for each in shown]
    extremes = report.similarity.max(), report.similarity.min()
    assert_allclose([float(shown[0][2]), float(shown[3][2])], extremes, atol=1e-3)


def test_a_list_column_with_a_priority_against_a_matrix(cli, X):
    score, Y = np.arange(200) % 5, X[:7] + 0.01
    frame = pd.DataFrame({"score": score, "vector": [*X], "name": [f"n{i}" for i in range(200)]})
    frame.to_parquet("in.parquet")
    np.save("test.npy", Y)
    line = "dedup in.parquet --similarity 0.9 --priority score --against test.npy"
    outcome = cli(f"{line} -o out.parquet --report report.parquet")
    keep, representative = deduplicate(X, 0.1, "cosine", priority=score, against=Y)
    assert [*pd.read_parquet("out.parquet").name] == [*frame.name[keep]]
    assert outcome.fields["of these"].startswith(f"{(representative < 0).sum()} near test.npy")
    report = pd.read_parquet("report.parquet")
    assert [*report.text] == [*frame.name[~keep]]
    leaked = report[report.in_file == "test.npy"]
    assert_array_equal(leaked.row, np.flatnonzero(representative < 0))
    assert_array_equal(leaked.duplicate_of, cdist(X, Y, "cosine").argmin(axis=1)[leaked.row])


def test_the_second_file_is_read_by_the_names_of_the_columns(cli):
    Path("in.csv").write_text("a,b\n1,5\n5,1\n5.2,1\n")
    Path("test.csv").write_text("b,other,a\n5,9,1\n")
    cli("dedup in.csv --radius 0.5 --against test.csv -o out.csv")
    assert Path("out.csv").read_text() == "a,b\n5,1\n"
    cli("dedup in.csv --radius 0.5 --against test.csv --against-columns b,a -o out.csv")
    assert Path("out.csv").read_text() == "a,b\n1,5\n"


@pytest.mark.parametrize("similarity", [0.9, 1])
def test_texts_differ_by_a_digit_symbol_or_negation_but_not_by_case(cli, texts, similarity):
    outcome = cli(f"dedup in.csv --text title --similarity {similarity} --report report.csv")
    report = pd.read_csv("report.csv")
    assert (report.row.tolist(), report.duplicate_of.tolist()) == ([1, 8], [0, 7])
    assert report.duplicate_text[0] == next(iter(TEXTS))
    assert report.text[0] in outcome.out
    assert outcome.fields["kept"] == "9"
    assert "1 row(s) are empty, all zeros or skipped" in outcome.out


def test_the_latest_date_wins(cli, texts):
    cli("dedup in.csv --text title --similarity 0.9 --priority day -o out.csv")
    assert pd.read_csv("out.csv").day[0] == "2021-03-01"


@pytest.mark.parametrize("embed", ["", "--embed tfidf"])
def test_words_that_only_the_second_file_has_count(cli, texts, embed):
    Path("test.txt").write_text(
        "How to install Python 3 beneath seventeen purple submarines.\nTHE CARD IS NOT WORKING.\n"
    )
    cli(f"dedup in.csv --text title --similarity 0.9 --against test.txt --report r.csv {embed}")
    leaked = pd.read_csv("r.csv").query("in_file == 'test.txt'")
    assert leaked.row.tolist() == ([4, 5] if embed else [5])


def test_texts_do_not_act_on_a_terminal_or_a_spreadsheet(cli):
    pd.DataFrame({"text": ["=cmd(1) \x1b[2J\nmore"] * 2}).to_csv("in.csv", index=False)
    outcome = cli("dedup in.csv --text text --similarity 0.9 --report report.csv")
    assert "=cmd(1) ?[2J more" in outcome.out
    assert "may run text in the report as a formula" in outcome.out


def test_places(cli):
    Path("in.csv").write_text("lat,lon\n0,179.9999\n0,-179.9999\n0,179.999\n")
    outcome = cli("dedup in.csv --lat lat --lon lon --radius 60m -o out.csv")
    assert Path("out.csv").read_text() == "lat,lon\n0,179.9999\n0,179.999\n"
    assert outcome.fields["example"] == "row 1 repeats row 0 (distance 22.24m)"
    assert outcome.fields["at 120m"].startswith("2 (")


def test_a_sparse_matrix_with_zero_rows(cli):
    X = np.array([[0, 0, 0], [1, 2, 0], [0, 0, 0], [3, 6, 0], [0, 1, 1]])
    sparse.save_npz("in.npz", sparse.csr_array(X))
    cli("dedup in.npz --similarity 1 -o out.npz")
    assert_array_equal(sparse.load_npz("out.npz").toarray(), X[[0, 1, 2, 4]])


def test_nothing_to_drop(cli, X):
    outcome = cli("dedup in.npy --radius 0 --report report.csv")
    assert outcome.fields["dropped"].startswith("0 (")
    assert Path("report.csv").read_text() == "row,duplicate_of,distance\n"


def test_everything_to_drop(cli, X):
    outcome = cli("dedup in.npy --similarity 0.9 --against in.npy -o out.npy")
    assert (outcome.status, outcome.fields["kept"]) == (0, "0")
    assert np.load("out.npy").shape == (0, 16)


def test_a_narrow_cone_is_pointed_out(cli, X):
    assert "note" not in cli("dedup in.npy --similarity 0.9").fields
    np.save("in.npy", X + 2)
    assert "higher --similarity" in cli("dedup in.npy --similarity 0.9").fields["note"]


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_the_report_is_as_private_as_the_second_file(cli, X):
    np.save("test.npy", X[:2])
    Path("test.npy").chmod(0o600)
    cli("dedup in.npy --similarity 0.9 --against test.npy --report report.csv")
    assert Path("report.csv").stat().st_mode & 0o077 == 0


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
@pytest.mark.parametrize("against", ["tests", "tests/*.npy"])
def test_the_report_of_several_files(cli, X, against):
    Path("tests").mkdir()
    for name, rows in {"a": X[:100], "b": X[100:], "tests/0": X[:1], "tests/1": X[1:2]}.items():
        np.save(f"{name}.npy", rows)
    Path("tests/1.npy").chmod(0o600)
    assert cli(f"dedup [ab].npy --similarity 0.9 --against {against} --report r.csv").status == 0
    assert {*pd.read_csv("r.csv").in_file} == {"a.npy to b.npy", "tests/0.npy to tests/1.npy"}
    assert Path("r.csv").stat().st_mode & 0o077 == 0


def test_a_number_beside_texts_is_not_compared_unasked(cli):
    pd.DataFrame({"title": [*TEXTS], "views": np.arange(11) ** 2 + 7}).to_csv("in.csv", index=False)
    outcome = cli("dedup in.csv --similarity 0.9")
    assert outcome.status == 1
    assert "--text title, or the numbers with --columns views" in outcome.err
    assert cli("dedup in.csv --similarity 0.9 --columns views").fields["kept"] == "1"


def test_the_remedies_for_gaps(cli):
    Path("in.csv").write_text("x,y,plan\n7,5,a\n7,,a\n7,,a\n7,5,a\n9,5,a\n")
    assert "--missing skip, or --exclude" in cli("dedup in.csv --radius 0").err
    outcome = cli("dedup in.csv --radius 0 --missing skip -o out.csv")
    assert Path("out.csv").read_text() == "x,y,plan\n7,5,a\n7,,a\n7,,a\n9,5,a\n"
    assert "labelled" not in outcome.out
    assert "--categories" not in outcome.out
    for remedy in ("--missing impute", "--exclude y"):
        assert cli(f"dedup in.csv --radius 0 {remedy}").fields["kept"] == "2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.npy", "try --similarity 0.9"),
        ("in.npy --similarity 0.9 --radius 1", "either --similarity or --radius"),
        ("in.npy --similarity 90", "got 90"),
        ("in.npy --similarity 0.9 --metric manhattan", "--radius takes others"),
        ("in.npy --radius 5km", "--radius must be a finite number"),
        ("in.npy --radius 1 --embed tfidf", "--embed needs --text"),
        ("in.npy --radius 1 --against missing.npy", "There is no file missing.npy"),
        ("in.npy --radius 1 --against wide.npy", "had 16 columns"),
        ("in.npy --radius 1 --against wide.npy -o wide.npy", "wide.npy is the input"),
        ("in.npy --radius 1 -o a.csv --report a.csv", "Two outputs are named a.csv"),
        ("in.npy --radius 1 --report a.npy", "--report a.npy must end in"),
        ("in.csv --text title --similarity 0.9 -o a.npy", "must end in"),
        ("in.csv --text title --similarity 0.9 --priority title", "a number or a date"),
        ("in.csv --text title --similarity 0.9 --show titel", "no column is named 'titel'"),
    ],
)
def test_refusals(cli, X, texts, arguments, message):
    np.save("wide.npy", np.ones((2, 17)))
    outcome = cli(f"dedup {arguments}")
    assert outcome.status == 1
    assert message in outcome.err


@pytest.mark.parametrize("name", ["out.txt", "out.txt.gz"])
@pytest.mark.parametrize("header", ["", "headline\n"])
def test_lines_of_text_are_written_back_as_lines(cli, name, header):
    lines = ['She said, "café first"\n', "=1+1 is no formula here\n", "Rain stops the match\n"]
    Path("in.txt").write_text(header + "".join(lines * 2), "utf-8")
    outcome = cli(f"dedup in.txt --similarity 0.9 -o {name}")
    assert outcome.fields["columns"] == (header.strip() or "0 (the texts)")
    with (gzip.open if name.endswith(".gz") else open)(name, "rt", encoding="utf-8") as file:
        assert file.read() == header + "".join(lines)
    assert "formula." not in outcome.out and "count from 0" in outcome.fields["examples"]
    assert "row 3 repeats row 0" in outcome.out


def test_a_table_in_a_txt_file_keeps_its_delimiter(cli, texts):
    Path("in.txt").write_text("x\ty\n1\t2\n1\t2\n5\t9\n")
    cli("dedup in.txt --radius 0 -o out.txt")
    assert Path("out.txt").read_text() == "x\ty\n1\t2\n5\t9\n"
    assert "must end in" in cli("dedup in.csv --text title --similarity 0.9 -o out.txt").err
