"""What `cluster` says beyond labels, and `evaluate --model`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import haversine_distances

from gpuclust import HDBSCAN, OPTICS, GaussianMixture
from gpuclust.cli.profile import print_outliers
from gpuclust.files.units import EARTH_RADIUS_KM

X, Y = make_blobs(150, centers=[[0, 0], [12, 0], [0, 14]], random_state=0)
X[41] = [30, 30]
WORDS = ["apple pear plum fig", "oak elm ash fir", "car van bus cab"]


@pytest.fixture
def run(cli):
    rng = np.random.default_rng(0)
    titles = [" ".join(rng.choice(WORDS[y].split(), 3)) + f" no{i}" for i, y in enumerate(Y)]
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": np.array([*"abc"])[Y]})
    frame.to_csv("in.csv", index=False)
    pd.DataFrame({"title": titles, "vector": list(X)}).to_parquet("in.parquet")

    def run(line, status=0):
        outcome = cli(line)
        assert outcome.status == status, outcome.err
        return outcome

    return run


def scored(run, options, source="in.csv"):
    outcome = run(f"cluster {source} --scores -o out.parquet {options}")
    return pd.read_parquet("out.parquet"), outcome


@pytest.mark.parametrize("options", ["kmeans -k 3", "agglomerative -k 3", "hdbscan"])
def test_distances_are_to_the_centre_and_the_outlier_is_named(run, options):
    out, outcome = scored(run, f"-a {options}")
    means = out.groupby("cluster")[["x", "y"]].transform("mean")
    expected = np.linalg.norm(X - means, axis=1)
    assert_allclose(out.cluster_distance, np.where(out.cluster < 0, np.nan, expected))
    assert out.cluster_outlier_score.argmax() == 41
    assert outcome.fields["oddest"].startswith("rows 41 (")
    assert run("evaluate out.parquet --no-baseline").fields["columns"] == "x, y"


def test_large_outlier_scores_are_written_out(capsys):
    print_outliers({"cluster_outlier_score": np.array([0, 9371.2, 0.91234, np.inf])})
    assert "rows 3 (inf), 1 (9370), 2 (0.912)," in capsys.readouterr().out


def test_each_method_gives_its_own_scores(run):
    out, model = scored(run, "-a hdbscan")[0], HDBSCAN().fit(X)
    assert_allclose(out.cluster_membership, model.probabilities_)
    assert_allclose(out.cluster_outlier_score, model.outlier_scores_)
    out, model = scored(run, "-a gmm -k 3")[0], GaussianMixture(3, random_state=0).fit(X)
    assert_allclose(out.cluster_membership, model.predict_proba(X).max(axis=1))
    assert_allclose(out.cluster_outlier_score, -model.score_samples(X))
    out = scored(run, "-a optics")[0]
    assert_allclose(out.cluster_outlier_score, OPTICS().fit(X).core_distances_)
    out = scored(run, "-a dbscan --eps 1 --metric manhattan")[0]
    to_core = cdist(X, X[out.cluster_core == 1], "cityblock").min(axis=1)
    assert_allclose(out.cluster_outlier_score, to_core)
    assert "cluster_distance" not in out
    assert [*scored(run, "-a gdbscan --eps 1")[0]][-2:] == ["cluster", "cluster_core"]


def test_places_are_scored_and_described_in_kilometres(run):
    out, outcome = scored(run, "-a dbscan --eps 300km --lat y --lon x --profile p.parquet")
    profile = pd.read_parquet("p.parquet").iloc[0]
    own = out[out.cluster == profile.cluster]
    center = np.radians([[profile.latitude, profile.longitude]])
    expected = EARTH_RADIUS_KM * haversine_distances(center, np.radians(own[["y", "x"]]))[0]
    assert_allclose(own.cluster_distance, expected)
    assert f"within {expected.max():.0f} km of" in outcome.out


def test_sparse_rows_are_scored_by_cosine(run):
    sparse.save_npz("in.npz", sparse.csr_array(X + 1))
    out, outcome = scored(run, "-a kmeans -k 3 --metric cosine", "in.npz")
    units = (X + 1) / np.linalg.norm(X + 1, axis=1, keepdims=True)
    centers = pd.DataFrame(units).groupby(out.cluster).mean()
    assert_allclose(out.cluster_distance, cdist(X + 1, centers, "cosine").min(axis=1), atol=1e-4)
    assert "cluster 0" not in outcome.out


def test_matrices_with_categories_or_of_distances(run):
    np.save("in.npy", np.c_[X, Y])
    found = json.loads(run("cluster in.npy -a kmeans -k 3 --categories 2 --json").out)
    assert {"column 0", "column 1", "2=0"} <= found["profile"][0].keys()
    np.save("in.npy", cdist(X, X))
    out, outcome = scored(run, "-a dbscan --eps 1 --metric precomputed", "in.npy")
    assert out.columns[-1] == "cluster_core" and "oddest" not in outcome.fields


def test_skipped_rows_have_no_scores_and_a_profile_of_their_own(run):
    frame = pd.read_csv("in.csv")
    frame.loc[3, "x"] = None
    frame.to_csv("in.csv", index=False)
    outcome = run("cluster in.csv -a kmeans -k 3 --missing skip --scores -o o.csv --profile p.csv")
    assert Path("o.csv").read_text().splitlines()[4].endswith(",-3,,")
    assert outcome.fields["oddest"].startswith("rows 41 (")
    profile = pd.read_csv("p.csv")
    assert profile.name.tolist()[-2:] == ["missing", "all rows"]
    assert_array_equal(pd.read_csv("o.csv").cluster[profile.typical_index[:3]], profile.cluster[:3])


def test_times_give_each_cluster_its_period(run):
    days = pd.Timestamp("2011-03-01") + pd.to_timedelta(100 * Y + np.arange(150) % 3, "D")
    pd.read_csv("in.csv").assign(day=days).to_csv("in.csv", index=False)
    printed = run("cluster in.csv -a dbscan --eps 4 --time day --eps-time 7d").out
    assert "day 2011-03-01 to 2011-03-03" in printed


@pytest.mark.parametrize("points", ["--embed tfidf", "--columns vector"])
def test_texts_give_terms_and_examples(run, points):
    printed = run(f"cluster in.parquet --text title {points} -a kmeans -k 3 --n-init 5").out
    terms = [line.split(": ")[1].split(", ") for line in printed.splitlines() if "rows, " in line]
    assert {frozenset(each[:4]) for each in terms} == {frozenset(w.split()) for w in WORDS}
    assert printed.count('\n    "') == 6 and "vector[" not in printed


def test_a_table_is_described_without_loading_the_text_libraries():
    code = "import sys, gpuclust.profiles; sys.exit('gpuclust.text' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_json_is_the_whole_output(run):
    line = "cluster in.csv -a kmeans -k 2..6 --truth kind -o out.npy --json"
    found = json.loads(run(line).out)
    labels = np.load("out.npy")
    assert (found["rows"], found["columns"], found["noise"]) == (150, ["x", "y"], 0)
    assert found["parameters"]["n_clusters"] == found["n_clusters"] == 4  # with the outlier
    assert found["sizes"] == {str(i): int(size) for i, size in enumerate(np.bincount(labels))}
    assert found["scores"]["adjusted_rand"] > 0.97 and "k=4 of 2..6" in found["summary"]["auto"]
    first = found["profile"][0]
    assert first["x"] == pytest.approx(X[labels == first["cluster"], 0].mean())


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm"])
def test_a_range_of_k_is_kept_to(run, algorithm):
    np.save("cloud.npy", np.random.default_rng(0).normal(size=(100, 2)))
    assert run(f"cluster cloud.npy -a {algorithm} -k 5,7").fields["clusters"] in "57"


def test_a_model_gives_the_coordinates_that_were_clustered(run):
    frame = pd.read_csv("in.csv").assign(other=np.random.default_rng(0).normal(0, 1e3, 150))
    frame.to_csv("in.csv", index=False)
    options = "--columns x,y --scale minmax --metric manhattan"
    run(f"cluster in.csv -a hdbscan {options} --assign-noise -o out.csv --save m")
    points = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    expected = silhouette_score(points, pd.read_csv("out.csv").cluster, metric="l1")
    for line in ("out.csv --model m", "in.csv --model m", "out.csv"):
        found = json.loads(run(f"evaluate {line} --scores silhouette --json").out)
        is_same = found["scores"]["silhouette"]["value"] == pytest.approx(expected)
        assert is_same == ("--model" in line)
    assert "drop --scale" in run("evaluate out.csv --model m --scale", 1).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--scores -o out.npy", ".npy holds only labels"),
        ("--profile p.txt", "Cannot write a profile"),
        ("--profile in.csv", "is the input"),
        ("--profile o.csv -o o.csv", "its own file"),
        ("--text name --columns x,y", "--text: no column is named 'name'"),
        ("--text kind --columns x --embed tfidf", "drop --columns"),
        ("-k 9..2", "k is empty"),
    ],
)
def test_mistakes_are_named(run, options, message):
    assert message in run(f"cluster in.csv -a kmeans {options}", 1).err
