"""A table of customers as people keep it, from the workbook to next month's labels."""

import re
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import gpuclust
from tests.files.customers import HEADER, LOCALES, customers, save_csv, save_workbook

ROWS, TRUTH = customers(240, 0)
NEW, NEW_TRUTH = customers(60, 1)
JOB = "-a kmeans -k 4 --n-init 5 --categories plan,joined --log spend"


@pytest.fixture
def run(cli):
    save_workbook("in.xlsx", ROWS)

    def run(line, status=0):
        outcome = cli(line)
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def labels(run):
    run(f"cluster in.xlsx {JOB} --missing impute -o out.npy --save m")
    return np.load("out.npy")


def test_one_command_finds_the_segments_and_one_more_labels_next_month(run, labels):
    assert adjusted_rand_score(TRUTH, labels) == 1
    save_csv("new.csv", NEW, "american", slice(None, None, -1))
    outcome = run("predict m new.csv -o new.npy")
    assert adjusted_rand_score([*TRUTH, *NEW_TRUTH], [*labels, *np.load("new.npy")]) == 1
    assert "Age (3), Spend (3)" in outcome.out and "far outside" not in outcome.out
    assert outcome.fields["columns"] == (
        "Age, Spend (log), Discount, Newsletter (yes or no), Joined (as time), Plan (3 categories)"
    )


def test_the_same_command_profiles_the_segments_in_their_own_units(run):
    save_csv("in.csv", ROWS, "american")
    outcome = run(f"cluster in.csv {JOB} --missing impute -o out.csv --profile profile.csv")
    typed = pd.DataFrame(ROWS, columns=HEADER).groupby(pd.read_csv("out.csv").cluster)
    profile = pd.read_csv("profile.csv")[:-1].set_index("cluster").sort_index()
    for name in ("Age", "Spend", "Discount", "Newsletter"):  # neither imputed, logged nor scaled
        assert profile[name].tolist() == pytest.approx(typed[name].mean().tolist())
    assert profile["Joined end"].tolist() == typed.Joined.max().astype(str).tolist()
    assert sorted(profile.Plan) == ["Basic", "Basic", "Business", "Family"]
    assert profile.name.is_unique and "Plan Business 100% (overall 2" in outcome.out
    assert re.search(r"Spend \$\d{3} \(overall \$\d,\d{3}\)", " ".join(profile.summary))


def test_the_summary_offers_the_columns_that_these_segments_need(run):
    fields = run("cluster in.xlsx -a kmeans -k 4 --missing impute -o out.npy").fields
    assert adjusted_rand_score(TRUTH, np.load("out.npy")) < 0.7
    assert fields["could add"] == "--categories Plan,Joined"
    assert re.findall(r"(\w[\w ]*) \(", fields["not used"]) == [*HEADER[:3], *HEADER[-2:]]


@pytest.mark.parametrize("locale", LOCALES)
def test_every_locale_gives_the_same_labels(run, labels, locale):
    save_csv("in.csv", ROWS, locale)
    run(f"cluster in.csv {JOB} --missing impute -o again.npy --save again")
    assert_array_equal(np.load("again.npy"), labels)
    assert gpuclust.load("again").preparation.shift == gpuclust.load("m").preparation.shift
    assert_array_equal(gpuclust.load("m").predict("in.csv"), labels)


def test_a_data_frame_is_labelled_as_a_file_is(labels):
    assert_array_equal(gpuclust.load("m").predict(pd.DataFrame(ROWS, columns=HEADER)), labels)
    save_csv("in.csv", ROWS, "american")
    assert_array_equal(gpuclust.load("m").predict(pd.read_csv("in.csv")), labels)


def test_one_message_names_every_problem(run):
    rows = [[*row] for row in ROWS]
    rows[3][7], rows[5][5], rows[9][8] = None, "5-10%", "31/31/2020"
    save_workbook("in.xlsx", rows)
    error = run(f"cluster in.xlsx {JOB} --exclude nme --truth sgment --weight vsits", 1).err
    expected = [
        r"There are 8 problems",
        r"row 8 below the header, column 'Age' is empty \(12 gap",
        r"column 'Spend' is empty \(12 gap",
        r"column 'Plan' is empty \(1 gap",
        r"row 6 below the header, column 'Discount' holds '5-10%'",
        r"column 'Joined' holds '31/31/2020'",
        *(f"no column is named '{name}'" for name in ("nme", "sgment", "vsits")),
    ]
    assert [text for text in expected if not re.search(text, error)] == []


def test_skipped_rows_stay_in_the_output(run):
    fields = run(f"cluster in.xlsx {JOB} --missing skip --truth plan -o out.csv --save m").fields
    found, gappy = pd.read_csv("out.csv")["cluster"], np.array([None in row for row in ROWS])
    assert_array_equal(found == -3, gappy)
    assert adjusted_rand_score(TRUTH[~gappy], found[~gappy]) == 1
    assert (fields["skipped"], fields["noise"]) == ("24 (10.0%)", "0 (0.0%)")
    run("predict m in.xlsx -o again.npy")
    assert_array_equal(np.load("again.npy"), found)
    run("predict m in.xlsx --missing impute -o again.npy")
    assert adjusted_rand_score(TRUTH, np.load("again.npy")) == 1


def test_a_model_from_rows_without_gaps_can_fill_later_ones(run):
    save_csv("full.csv", customers(240, 2, gaps=False)[0], "german")
    run(f"cluster full.csv {JOB} --save m")
    assert "--missing impute" in run("predict m in.xlsx", 1).err
    run("predict m in.xlsx --missing impute -o out.npy")
    assert adjusted_rand_score(TRUTH, np.load("out.npy")) == 1


def test_new_rows_that_are_unlike_the_fitted_ones_are_named(run, labels):
    rows = [[*row] for row in ROWS[:6]]
    rows[0][7], rows[4][3] = "Student", 430
    save_csv("new.csv", rows, "plain")
    out = run("predict m new.csv -o new.npy").out
    assert re.search(r"1 row.* category in 'Plan' .*'Student'", out)
    assert re.search(r"1 row.* far outside .* in Age, first new.csv, row 5 ", out)
    assert_array_equal(np.load("new.npy")[:4], labels[:4])
    with pytest.warns(UserWarning, match="Student|far outside") as caught:
        gpuclust.load("m").predict("new.csv")
    assert len(caught) == 2


def test_another_currency_or_a_smaller_unit_is_named(run):
    save_csv("in.csv", ROWS, "american")
    run("cluster in.csv -a kmeans -k 2 --missing skip --save m")
    save_csv("new.csv", [[*r[:4], r[4] and r[4] / 1000, *r[5:]] for r in NEW], "german")
    out = run("predict m new.csv").out
    assert "is in €, but the fitted one was in $" in out and "fitted ones in Spend" in out


def test_one_new_row_is_read_by_the_fitted_kinds(run, labels):
    row = [*ROWS[0][:3], "unknown", *ROWS[0][4:8], date(2019, 5, 4)]
    save_csv("one.csv", [row], "american")
    assert "day or the month" in run("predict m one.csv --header", 1).err
    assert "Age (1)" in run("predict m one.csv --header --time-format %m/%d/%Y").out


def test_renamed_columns_keep_their_logarithm(run, labels):
    frame = pd.DataFrame(ROWS, columns=list("abcdefghi"))
    frame.to_parquet("new.parquet")
    run("predict m new.parquet --columns d,e,f,g,i --categories h -o new.npy")
    assert_array_equal(np.load("new.npy"), labels)


@pytest.mark.parametrize(
    "algorithm", ["kmeans -k 2 --n-init 9", "gmm -k 2 --reg-covar 0.01", "dbscan --eps 1.5"]
)
def test_a_weight_counts_as_so_many_rows(run, algorithm):
    Path("w.csv").write_text("x,n\n0,90\n1,90\n,5\n10,90\n11,90\n25,0.001\n")
    line = f"cluster w.csv -a {algorithm} --missing skip -o out.npy"
    run(f"{line} --weight n")
    weighted = np.load("out.npy")
    assert weighted[0] == weighted[1] != weighted[3] == weighted[4] and weighted[2] == -3
    run(f"{line} --exclude n")
    assert np.load("out.npy")[0] == np.load("out.npy")[3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-a diana --weight age", "--weight applies to .*kmeans.*, not to diana"),
        ("-a kmeans --weight age --missing impute", "'Age' has 12 gap.*--missing skip"),
        ("-a kmeans --columns age,plan --missing impute", "'Plan' holds .* --categories"),
        ("-a kmeans --log plan --missing skip", "--log takes numbers .* not Plan"),
        ("-a kmeans --text name --categories plan", "not to places or --text"),
    ],
)
def test_options_that_cannot_apply_are_refused(run, options, message):
    assert re.search(message, run(f"cluster in.xlsx {options}", 1).err)
