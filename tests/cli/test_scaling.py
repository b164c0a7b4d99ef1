import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score, silhouette_score

import gpuclust

GROUPS = np.arange(120) % 3
KMEANS = "-a kmeans -k 3 --n-init 5"


@pytest.fixture
def customers(cli):
    """Three groups by age and orders, beside an income that tells little and a postcode."""
    rng = np.random.default_rng(0)
    means = np.array([[25, 3, 48e3], [45, 30, 50e3], [70, 12, 52e3]])
    frame = pd.DataFrame(rng.normal(means[GROUPS], [1, 0.7, 5e3]))
    frame.columns = ["age", "orders", "income"]
    frame.assign(postcode=rng.integers(10_000, 99_999, 120)).to_csv("in.csv", index=False)
    return frame


def labels(cli, line):
    outcome = cli(f"{line} -o out.npy")
    assert outcome.status == 0, outcome.err
    return np.load("out.npy"), outcome.fields


@pytest.mark.parametrize("source", ["in.csv", "bare.csv", "in.npy"])
def test_unlike_units_are_standardised_unless_declined(cli, customers, source):
    customers.to_csv("bare.csv", index=False, header=False)
    np.save("in.npy", customers)
    found, fields = labels(cli, f"cluster {source} {KMEANS}")
    assert adjusted_rand_score(GROUPS, found) == 1
    assert fields["scale"].startswith("standardised")
    raw, fields = labels(cli, f"cluster {source} {KMEANS} --scale none")
    assert adjusted_rand_score(GROUPS, raw) < 0.2
    assert not fields.keys() & {"scale", "note"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-a dbscan --eps 300", "--eps"),
        ("-a optics --max-eps 3000", "--max-eps"),
        ("-a agglomerative --distance-threshold 9000", "--distance-threshold"),
        ("-a hdbscan --cluster-selection-epsilon 300", "--cluster-selection-epsilon"),
        (f"{KMEANS} --columns age,income", "--columns"),
    ],
)
def test_a_radius_or_named_columns_keep_the_units(cli, customers, options, cause):
    found, fields = labels(cli, f"cluster in.csv {options}")
    assert f"stay raw because of {cause}." in fields["note"]
    assert_array_equal(found, labels(cli, f"cluster in.csv {options} --scale none")[0])


def test_a_metric_without_units_gets_raw_columns(cli, customers):
    assert "scale" not in labels(cli, "cluster in.csv -a dbscan --metric canberra")[1]


def test_a_suggested_eps_gives_the_same_clusters_when_passed_back(cli, customers):
    customers.assign(income=customers.income + 6e4 * GROUPS).to_csv("in.csv", index=False)
    found, fields = labels(cli, "cluster in.csv -a dbscan --eps auto")
    assert adjusted_rand_score(GROUPS, found) > 0.9
    told = fields["repeat"].removeprefix("with ")
    assert_array_equal(found, labels(cli, f"cluster in.csv -a dbscan {told}")[0])
    tuned = json.loads(cli("tune in.csv -a dbscan --json").out)
    told = f"--eps {tuned['dbscan']['eps']} --scale {tuned['scale']}"
    assert_array_equal(found, labels(cli, f"cluster in.csv -a dbscan {told}")[0])


def test_a_refused_eps_names_its_scale(cli):
    np.save("in.npy", np.random.default_rng(0).uniform([18, 2e4], [80, 9e4], (200, 2)))
    outcome = cli("cluster in.npy -a dbscan --eps auto")
    assert outcome.status == 1 and "--scale auto" in outcome.err


def test_predict_uses_the_fitted_scales(cli, customers):
    found, _ = labels(cli, f"cluster in.csv {KMEANS} --save model.gpuclust")
    customers[GROUPS == 1].to_csv("new.csv", index=False)
    later, fields = labels(cli, "predict model.gpuclust new.csv")
    assert_array_equal(later, found[GROUPS == 1])
    assert fields["scale"] == "standard"


def test_a_model_without_names_keeps_its_raw_columns_and_codes(cli, customers):
    model = gpuclust.KMeans(3, random_state=0).fit(pd.read_csv("in.csv").to_numpy())
    gpuclust.save(model, "model.gpuclust")
    assert_array_equal(labels(cli, "predict model.gpuclust in.csv")[0], model.labels_)


def test_evaluate_scores_what_cluster_saw(cli, customers):
    cli(f"cluster in.csv {KMEANS} -o out.csv")
    expected = silhouette_score((customers - customers.mean()) / customers.std(), GROUPS)
    printed = cli("evaluate out.csv --scores silhouette --no-baseline --json").out
    assert any(abs(float(n) - expected) < 1e-6 for n in re.findall(r"0\.\d+", printed))


def test_a_study_standardises_or_says_that_the_units_decide(cli, customers):
    assert "Scale: standardised" in cli("study in.csv --max-k 4").out
    for options in ("--scale none", "--columns age,income"):
        printed = " ".join(cli(f"study in.csv --max-k 4 {options}").out.split())
        assert "column 'income' holds 100.0% of the variance" in printed
        assert "well separated" not in printed


def test_an_embedding_is_used_alone_and_raw(cli):
    rows = np.eye(3)[GROUPS] * [1, 1, 1000]
    pd.DataFrame({"words": np.arange(120) * 50, "vector": list(rows)}).to_parquet("in.parquet")
    found, fields = labels(cli, f"cluster in.parquet {KMEANS}")
    assert adjusted_rand_score(GROUPS, found) == 1
    assert fields["columns"] == "vector" and "scale" not in fields


def test_on_dask_all_files_decide_the_scales(cli, customers, tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "parts").mkdir()
    customers[:1].to_parquet("parts/a.parquet", index=False)  # one row shows no spread
    customers[1:].to_parquet("parts/b.parquet", index=False)
    with distributed.LocalCluster(1, processes=False, dashboard_address=None) as cluster:
        line = f"cluster parts {KMEANS} --scheduler {cluster.scheduler_address}"
        found, fields = labels(cli, line)
    assert adjusted_rand_score(GROUPS, found) == 1
    assert fields["scale"].startswith("standardised")
