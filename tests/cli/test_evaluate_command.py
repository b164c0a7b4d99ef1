import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

from gpuclust.text import Representation

X = np.array([[0.0, 1], [1, 1], [1, 0], [7, 5], [7, 6], [30, 2]])
LABELS, KINDS = np.array([0, 0, 0, 1, 1, -1]), [4, 4, 9, 9, 9, 9]


@pytest.fixture
def run(cli):
    rows = (f"{x},{y},{kind},k{kind}\n" for (x, y), kind in zip(X, KINDS, strict=True))
    Path("in.csv").write_text("x,y,kind,name\n" + "".join(rows))
    np.save("in.npy", X)
    np.save("labels.npy", LABELS)
    np.save("names.npy", [f"k{kind}" for kind in KINDS])
    return cli


def test_the_output_of_cluster_is_scored_without_its_label_columns(run):
    run("cluster in.csv -a dbscan --eps 1 --min-samples 2 --columns x,y -o out.csv")
    found = json.loads(run("evaluate out.csv --truth kind --json")[1])
    assert (found["columns"], found["labels"], found["noise_policy"]) == (
        ["x", "y"],
        "cluster",
        "exclude",
    )
    assert found["scores"]["silhouette"]["value"] == pytest.approx(
        silhouette_score(X[:5], LABELS[:5])
    )
    expected = adjusted_rand_score(KINDS[:5], LABELS[:5])
    assert found["scores"]["adjusted_rand"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize("data", ["in.npy --truth names.npy", "in.csv --columns x,y --truth name"])
def test_labels_from_a_file_and_classes_as_text(run, data):
    options = "--labels labels.npy --noise cluster --p 1 --scores silhouette,adjusted_rand"
    printed = run(f"evaluate {data} {options}")[1]
    assert f"{silhouette_score(X, LABELS, metric='l1'):.4f}" in printed
    assert f"{adjusted_rand_score(KINDS, LABELS):.4f}" in printed
    assert "all noise counts as one cluster" in printed


def test_coordinates_are_prepared_as_for_clustering(run):
    scaled, places = (X - X.mean(axis=0)) / X.std(axis=0), np.radians(X)
    for options, expected in {
        "--columns x,y --scale": silhouette_score(scaled, KINDS),
        "--lat x --lon y": silhouette_score(places, KINDS, metric="haversine"),
    }.items():
        printed = run(f"evaluate in.csv --labels kind --scores silhouette --json {options}")[1]
        assert json.loads(printed)["scores"]["silhouette"]["value"] == pytest.approx(expected)


def test_texts_are_scored_by_cosine_and_without_the_empty_ones(run):
    texts = ["red apple", "green apple pie", "the", "fast car", "red fast car", "slow car"]
    rows = (f"{text},{kind}\n" for text, kind in zip(texts, KINDS, strict=True))
    Path("texts.csv").write_text("title,kind\n" + "".join(rows))
    run("cluster texts.csv --text title -a kmeans -k 2 --n-init 5 -o out.csv --save m")
    found = json.loads(run("evaluate out.csv --text title --truth kind --json")[1])
    points = Representation("tfidf").fit_points(texts).X
    expected = silhouette_score(points, [0, 0, 1, 1, 1], metric="cosine")
    assert found["scores"]["silhouette"]["value"] == pytest.approx(expected, abs=1e-6)
    assert (found["n_samples"], found["scores"]["adjusted_rand"]["value"]) == (5, 1)
    assert "(tfidf)" in run("evaluate out.csv --text title --no-baseline")[1]
    assert "silhouette" in run("evaluate out.csv --model m --no-baseline")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in.csv", "Give --labels a column"),
        ("in.csv --labels kind --truth species", "--truth: no column is named 'species'"),
        ("gap.csv", "'cluster' is empty in 1 row(s), first in gap.csv, row 2"),
        ("in.npy --labels short.csv", "labels has 2 labels, but there are 6 rows"),
        ("labels.npy", "No coordinates are left"),
    ],
)
def test_mistakes_are_explained(run, line, message):
    Path("gap.csv").write_text("x,cluster\n1.5,0\n2.5,\n")
    Path("short.csv").write_text("group\n3\n4\n")
    status, _, error = run(f"evaluate {line}")
    assert status == 1
    assert message in error


def test_the_sample_size_is_a_number_or_all(run):
    line = "evaluate in.npy --labels labels.npy --scores silhouette --sample-size"
    assert "(from a sample of 3)" in run(f"{line} 3")[1]
    assert json.loads(run(f"{line} all --json")[1])["sampled"] == {}
