import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

X, Y = make_blobs(150, centers=[[0, 0], [12, 0], [0, 14]], random_state=0)


@pytest.fixture
def run(cli):
    np.savetxt("in.csv", np.c_[X, Y], "%.4f,%.4f,%d", header="x,y,kind", comments="")
    np.save("cloud.npy", np.random.default_rng(0).normal(size=(200, 50)))
    return lambda line: cli(f"{line} --device cpu")


def test_both_families_are_tuned_and_drawn(run):
    found = json.loads(run("tune in.csv --truth kind --json --plot out.png")[1])
    assert found["columns"] == ["x", "y"]
    assert found["dbscan"]["candidates"][0]["n_clusters"] == found["kmeans"]["k"] == 3
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_lists_make_a_grid(run):
    found = json.loads(run("tune in.csv --truth kind --eps 3,50 --min-samples 3..5 --json")[1])
    assert "kmeans" not in found and len(found["dbscan"]["cells"]) == 6
    assert found["dbscan"]["best"]["adjusted_rand"] == 1


def test_hdbscan_takes_the_size_that_lasts(run):
    line = "tune in.csv --truth kind -a hdbscan --json --plot out.png"
    found = json.loads(run(line)[1])["hdbscan"]
    assert [trial["min_cluster_size"] for trial in found["trials"]] == [5, 10, 20, 40]
    assert found["reliable"] and found["best"]["adjusted_rand"] == found["best"]["stability"] == 1
    assert found["trials"][-1]["stability"] == 0 and Path("out.png").exists()
    printed = run("tune in.csv --min-cluster-size 60,8 --min-samples 3,4")[1]
    assert "Suggested: min_cluster_size=8, min_samples=3" in printed and "= dbscan" not in printed
    assert "Least bad" in run("tune cloud.npy -a hdbscan")[1]


def test_mixtures_add_the_bic(run):
    assert "BIC: 3" in run("tune in.csv --columns x,y -a gmm -k 2..5")[1]


@pytest.mark.parametrize(
    "options",
    [
        "dbscan --eps auto",
        "dbscan --eps auto --lat y --lon x",
        "kmeans -k auto",
        "gmm --n-clusters auto",
    ],
)
def test_auto_finds_the_blobs(run, options):
    status, out, err = run(f"cluster in.csv --truth kind -o labels.npy -a {options}")
    assert (status, err) == (0, "") and "auto:" in out
    assert adjusted_rand_score(Y, np.load("labels.npy")) == 1


def test_hopeless_data_stops_dbscan_and_warns_for_kmeans(run):
    status, _, err = run("cluster cloud.npy -a dbscan --eps auto -o labels.npy")
    assert status == 1 and "concentrated" in err and not Path("labels.npy").exists()
    status, _, err = run("cluster cloud.npy -a kmeans -k auto")
    assert status == 0 and "no elbow" in err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tune in.csv -a kmeans --grid", "--grid does not apply"),
        ("tune in.csv -a hdbscan --eps 1", "--eps does not apply"),
        ("tune in.csv --plot out.doc", "must end in .png"),
        ("tune in.csv --eps 2km", "got '2km'"),
        ("cluster in.csv -a optics --eps auto", "applies to dbscan"),
        ("cluster in.csv -a diana -k auto --metric manhattan", "Give a number"),
    ],
)
def test_mistakes_are_named(run, line, words):
    status, _, err = run(line)
    assert status == 1 and words in err


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm --covariance-type spherical"])
def test_auto_looks_beyond_fifteen_clusters(run, algorithm):
    rows, truth = make_blobs(720, 5, centers=24, cluster_std=0.2, random_state=0)
    np.save("many.npy", rows)
    status, out, err = run(f"cluster many.npy -a {algorithm} -k auto -o labels.npy")
    assert (status, err) == (0, "") and "k=24" in out
    assert adjusted_rand_score(truth, np.load("labels.npy")) == 1


def test_a_scaled_eps_comes_with_its_scale(run):
    found = json.loads(run("tune in.csv --columns x,y --scale minmax -a dbscan --json")[1])
    assert found["scale"] == "minmax" and "--scale minmax" in found["notes"][-1]
