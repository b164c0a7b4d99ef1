import csv
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_wine, make_blobs, make_circles

import gpuclust
from gpuclust import DBSCAN
from gpuclust.study import _figures, _methods, study
from gpuclust.text import SentenceEmbedder, TfidfEmbedder, _names

MARKUP = "<script>alert(1)</script> & $\\frac{$"
CLASSES = [MARKUP, "=1+1", "cars"]
TOPICS = ["apple pear plum fig lime", "oak elm ash fir yew", "car van bus cab tram"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def command(cli):
    """Runs a line beside in.csv: 60 texts on three topics, then one that is empty."""
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(TOPICS[i % 3].split(), 4, replace=False)) for i in range(60)]
    texts = [f"{text} <i>" for text in texts]
    table = {"Text": [*texts, ""], "kind": [*CLASSES * 20, "cars"], "x": np.arange(61) % 3}
    pd.DataFrame(table).to_csv("in.csv", index=False)

    def command(line):
        status, out, err = cli(line)
        return status, out + err

    return command


@pytest.fixture(scope="module")
def blobs():
    return make_blobs(150, 3, centers=[[0, 0, 0], [20, 0, 0], [0, 20, 0]], random_state=0)


def test_scores_are_scikit_learns_and_parameters_reproduce_the_labels(blobs):
    X, truth = blobs
    result = study(X, truth % 2, k=range(2, 6))
    for run in result.runs:
        assert run.n_clusters == 3
        assert run.silhouette == pytest.approx(metrics.silhouette_score(X, run.labels))
        assert run.v_measure == pytest.approx(metrics.v_measure_score(truth % 2, run.labels))
        rand = metrics.adjusted_rand_score(truth % 2, run.labels)
        assert run.adjusted_rand == pytest.approx(rand)
    eps, min_samples = re.findall(r"=([\d.]+)", result.runs[0].parameters)
    again = DBSCAN(float(eps), min_samples=int(min_samples)).fit_predict(X)
    assert np.array_equal(again, result.runs[0].labels)


def test_the_truth_changes_no_label(blobs):
    X, _ = blobs
    misled, blind = (study(X, y, k=range(2, 6)) for y in (np.arange(150) % 5, None))
    assert all(map(np.array_equal, *([run.labels for run in s.runs] for s in (misled, blind))))
    assert misled.verdict[0].startswith("No run recovers the 5 known classes")
    assert "3 clusters" in blind.verdict[0] and "well separated" in blind.verdict[0]
    assert "v_measure" not in blind.table()[0]


@pytest.mark.parametrize(("width", "words"), [(1, "be wary"), (8, "overlap heavily")])
def test_a_cloud_is_not_called_clusters(width, words):
    result = study(np.random.default_rng(0).normal(size=(200, width)), k=range(2, 7))
    assert words in result.verdict[0] and "finds no reliable clusters" in result.verdict[0]


def test_topics_with_a_low_silhouette_are_told_from_junk():
    rng, topics = np.random.default_rng(0), np.arange(300) % 6
    junk = rng.normal(size=(300, 60))
    real, none = (
        study(X, metric="cosine", k=[2, 3]) for X in (junk + 6 * np.eye(60)[topics], junk)
    )
    (best,) = real.best
    assert best.method == "AutoCluster" and best.silhouette < 0.4
    assert metrics.adjusted_rand_score(topics, best.labels) > 0.9
    assert "are reliable" in real.verdict[0] and "no reliable clusters" in none.verdict[0]


def test_a_metric_that_auto_cluster_lacks_leaves_it_out(blobs):
    result = study(blobs[0], metric="manhattan", k=[2, 3])
    assert [run.method for run in result.runs] == ["DBSCAN", "HDBSCAN", "k-means"]
    assert "AutoCluster" not in result.verdict[0]


def test_the_wines_are_standardised_and_raw_proline_is_doubted():
    X, truth = load_wine(return_X_y=True, as_frame=True)
    assert study(X, truth, k=range(2, 5)).best[0].adjusted_rand > 0.8
    for classes in (None, truth):
        verdict = " ".join(study(X, classes, scale=None, k=range(2, 5)).verdict)
        assert "'proline' holds 99.8%" in verdict and "well separated" not in verdict


def test_raw_clusters_that_survive_standardising_are_not_doubted():
    X, _ = make_blobs(150, centers=[[0, 0], [30, 30], [60, 60]], random_state=0)
    result = study(X * [1, 100], columns=["age", "income"], scale=None, k=range(2, 6))
    assert "well separated" in result.verdict[0]


def test_k_means_looks_past_twenty_clusters():
    X, _ = make_blobs(360, 6, centers=30, cluster_std=0.2, random_state=0)
    assert study(X).runs[2].parameters == "k=30"


def test_rings_are_not_sliced_for_a_better_silhouette():
    X, rings = make_circles(400, noise=0.03, factor=0.4, random_state=0)
    (best,) = study(X, k=range(2, 9)).best
    assert metrics.adjusted_rand_score(rings, best.labels) == 1


def test_one_cluster_with_outliers_does_not_outrank_an_even_split():
    assert _methods.merit(0.9, np.repeat([0, 1], [98, 2])) < _methods.merit(0.2, np.arange(100) % 4)


def test_the_report_stands_alone_and_keeps_text_as_text(command):
    status, printed = command(
        "study in.csv --text text --embed tfidf --truth kind --reduce pca --components 2 "
        "--assign-noise --max-k 5 -o in.html"
    )
    assert (
        status == 0 and "1 text(s) are empty" in printed and "row 60 (counting from 0)" in printed
    )
    html = Path("in.html").read_text(encoding="utf-8")
    page = Page(html)
    assert html.index("match the 3 known classes closely") < html.index("<table")
    assert not page.tags & {"script", "i", "link"}
    assert len(page.sources) == 5 and all(s.startswith("data:image/png") for s in page.sources)
    assert f"{MARKUP} (100%)" in page.texts and any(t.endswith("<i>") for t in page.texts)
    assert set(TOPICS[1].split()) in [set(t.split(", ")) for t in page.texts]
    with open("in.scores.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["representation"] for row in rows] == ["tfidf"] * 6 + ["tfidf + pca"] * 6
    assert rows[4]["parameters"] == "k=3" and float(rows[4]["noise_share"]) == 1 / 61


def test_embeddings_are_ranked_only_by_the_truth(command):
    table = pd.read_csv("in.csv")
    embed = [TfidfEmbedder(max_features=3), "tfidf"]
    blind, told = (study(table.Text, y, embed=embed, k=[2, 3]) for y in (None, table.kind))
    assert len(blind.best) == 2 and "no score can rank the embeddings" in blind.verdict[0]
    assert [run.representation for run in told.best] == ["tfidf"]


def test_places_across_the_date_line(command):
    rng = np.random.default_rng(0)
    places = rng.normal(np.repeat([[10, 180], [50, 8]], 30, axis=0), 0.1)
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    pd.DataFrame(places, columns=["lat", "lon"]).to_csv("places.csv", index=False)
    assert command("study places.csv --lat lat --lon lon --max-k 4 -o out.html")[0] == 0
    scores = pd.read_csv("out.scores.csv")
    assert scores.n_clusters.tolist() == [2, 2, 2, 2] and "km" in scores.parameters[0]
    assert re.search(r"km of (49|50)\.\d\d°N [78]", Path("out.html").read_text("utf-8"))


def test_columns_describe_the_clusters_of_a_table(blobs):
    frame = pd.DataFrame(blobs[0][:, :2], columns=["<b>age", "height"])
    assert (
        f"&lt;b&gt;age {blobs[0][blobs[1] == 1, 0].mean():.1f} (overall 6."
        in study(frame, k=range(2, 5)).to_html()
    )


def test_maps_name_clusters_by_their_terms(command, monkeypatch):
    figures = []
    monkeypatch.setattr(_figures, "_png", lambda figure: figures.append(figure) or b"")
    table = pd.read_csv("in.csv")[:60].assign(y=np.linspace(0, 0.1, 60))
    result = study(table[["x", "y"]], table.kind, text=table.Text, scale=None, k=[2, 3])
    result.to_html()
    by_cluster, by_class = ([text.get_text() for text in ax.texts] for ax in figures[0].axes)
    assert len(by_cluster) == 3 and "cars" in by_class
    for name in by_cluster:
        label, *terms = re.findall(r"\w+", name)
        topic = table.x[result.best[0].labels == int(label)].iloc[0]
        assert len(terms) == 2 and set(terms) < set(TOPICS[topic].split())


def test_the_users_embeddings_are_compared_by_cosine_and_described_by_their_texts(command):
    table, rng = pd.read_csv("in.csv")[:60], np.random.default_rng(0)
    vectors = (np.eye(32)[table.x] + rng.normal(0, 0.02, (60, 32))) * rng.uniform(1, 9, (60, 1))
    table.assign(vector=list(vectors)).to_parquet("in.parquet")
    status, _ = command("study in.parquet --text text --columns vector --max-k 4 -o out.html")
    texts = Page(Path("out.html").read_text("utf-8")).texts
    assert status == 0 and any("32 dimensions, under the cosine" in text for text in texts)
    assert set(TOPICS[1].split()) in [set(text.split(", ")) for text in texts]


@pytest.mark.parametrize(
    "options",
    [
        "--text text --embed tfidf --truth kind",
        "--columns x,gap --categories kind --missing skip",
        "--lat x --lon far",
    ],
)
def test_the_best_runs_model_gives_its_labels(command, options):
    table = pd.read_csv("in.csv").assign(gap=[None, *np.linspace(0, 1, 60) ** 9])
    table.assign(far=table.x * 50 + np.linspace(0, 1, 61)).to_csv("in.csv", index=False)
    status, printed = command(f"study in.csv {options} --max-k 4 --labels best.csv --save m")
    assert status == 0 and "kept:" in printed
    assert command("predict m in.csv -o again.npy")[0] == 0
    labels = pd.read_csv("best.csv").cluster
    assert labels.max() >= 1 and np.array_equal(np.load("again.npy"), labels)
    assert (labels[0] == -3) == ("skip" in options)


@pytest.mark.parametrize("places", [False, True])
def test_every_run_can_be_fitted_again_and_saved(blobs, places, tmp_path):
    options = {"metric": "haversine"} if places else {"center": True, "reduce": "pca"}
    rows = blobs[0][:, :2] if places else blobs[0] * [1, 10, 100]
    X = np.radians(rows) if places else rows
    result = study(X, scale=None if places else "standard", k=[2, 3], **options)
    for run in result.runs:
        estimator, prepared = result.refit(run)
        gpuclust.save(estimator, tmp_path / "m", preparation=prepared.preparation)
        assert np.array_equal(gpuclust.load(tmp_path / "m").predict(rows), run.labels)


@pytest.mark.parametrize("state", ["installed", "offline", "absent"])
def test_minilm_is_tried_where_it_loads(command, monkeypatch, state):
    def vectors(self, texts):
        if state == "offline":
            raise OSError("no connection")
        return (
            np.array([[word in text for word in " ".join(TOPICS).split()] for text in texts]) * 1.0
        )

    monkeypatch.setattr(SentenceEmbedder, "_vectors", vectors)
    monkeypatch.setattr(_names, "find_spec", lambda name: None if state == "absent" else name)
    status, printed = command("study in.csv --text text --max-k 4")
    assert status == 0 and "\ntfidf " in printed
    assert ("\nminilm " in printed) == (state == "installed")
    assert ("TF-IDF stands in" in printed) == (state == "offline")


@pytest.mark.parametrize(
    "options",
    [
        "-a kmeans -k 3 --n-init 5",
        "-a dbscan --eps 0.5",
        "-a dbscan --eps 0.01 --min-samples 3 --assign-noise --reduce pca --components 2 --seed 1",
    ],
)
def test_cluster_leaves_an_empty_text_out(command, options):
    status, printed = command(f"cluster in.csv --text text {options} -o out.npy")
    assert status == 0 and "1 text(s) are empty" in printed and "row 61 below the header" in printed
    labels = np.load("out.npy")
    assert labels[-1] == -1 and metrics.adjusted_rand_score(np.arange(60) % 3, labels[:60]) == 1


def test_k_means_of_texts_is_spherical_as_in_a_study(command):
    assert "metric=cosine" in command("cluster in.csv --text text -a kmeans -k 3")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("study in.csv --embed tfidf", "--embed needs --text"),
        ("study in.csv --text body", "--text: no column is named 'body'"),
        ("study in.csv --text text --embed tfidf bert", "got 'bert'"),
        ("study in.csv --text text -o out.csv", "must end in .html"),
        ("study in.csv --labels a.scores.csv -o a.html", "Two outputs are named"),
        ("study in.csv --save model.csv", "named like a table"),
        ("cluster in.csv -a kmeans --text text --scale", "--text stands alone"),
        ("cluster in.csv -a kmeans --text text --center", "would make sparse rows"),
        ("cluster in.csv -a kmeans --components 3", "needs reduce"),
    ],
)
def test_mistakes_are_named(command, line, message):
    status, printed = command(line)
    assert status == 1 and message in printed
