"""`gpuclust cluster` without an algorithm."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gpuclust import text
from gpuclust.cli.main import main

X, GROUPS = make_blobs(150, centers=20 * np.eye(3), random_state=0)
WORDS = ["pear plum fig lime date", "goal match coach team pitch", "bond stock fund bank loan"]
TITLES = [
    " ".join(np.random.default_rng(row).choice(WORDS[group].split(), 4))
    for row, group in enumerate(GROUPS)
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", np.r_[X, [[500, 500, 500]]])

    def run(line, status=0):
        assert main(f"{line} --device cpu".split()) == status
        return "".join(capsys.readouterr())

    return run


def test_chooses_explains_saves_and_predicts(run):
    printed = run("cluster X.npy -o labels.npy --save model.gpuclust")
    assert "auto:      3 clusters by euclidean distance" in printed
    assert "Reliable" in printed
    labels = np.load("labels.npy")
    assert (adjusted_rand_score(GROUPS, labels[:-1]), labels[-1]) == (1, -1)
    run("predict model.gpuclust X.npy -o again.npy")
    assert (np.load("again.npy") == labels).all()


def test_takes_a_number_and_assigns_outliers(run):
    report = json.loads(run("cluster X.npy -o labels.npy -k 2 --assign-noise --json"))
    assert (report["algorithm"], report["reliable"]) == ("auto", True)
    assert set(np.load("labels.npy")) == {0, 1}


@pytest.mark.parametrize(
    ("options", "remedy"),
    [("--eps 0.5", "Name another algorithm with -a"), ("-k 2..9", "-a kmeans")],
)
def test_names_the_remedy_for_options_of_other_algorithms(run, options, remedy):
    assert remedy in run(f"cluster X.npy {options}", 1)


@pytest.mark.parametrize(
    ("options", "usual", "used", "advised"),
    [
        ("", "tfidf", "tfidf", True),
        ("", "word2vec", "word2vec", False),
        ("--embed tfidf", "word2vec", "tfidf", False),
        ("-a kmeans -k 3", "word2vec", "tfidf", False),
    ],
)
def test_only_auto_asks_for_the_best_embedder(run, monkeypatch, options, usual, used, advised):
    if used == "word2vec":
        pytest.importorskip("gensim")
    monkeypatch.setattr(text, "usual_embedder", lambda *_: usual)
    pd.DataFrame({"title": TITLES}).to_csv("titles.csv", index=False)
    printed = run(f"cluster titles.csv --text title --no-cache {options}")
    assert f"({used})" in printed
    assert (".[sentences]" in printed) == advised


def test_describes_own_embeddings_by_their_texts(run):
    vectors = np.tile(X, 4) / np.linalg.norm(np.tile(X, 4), axis=1, keepdims=True)
    pd.DataFrame({"title": TITLES, "vector": list(vectors)}).to_parquet("titles.parquet")
    printed = run("cluster titles.parquet --text title --columns vector")
    assert "3 clusters by cosine distance" in printed
    assert all(word in printed for word in ("plum", "coach", "fund"))


def test_places_cluster_across_the_date_line(run):
    degrees, groups = make_blobs(200, centers=[[0, 180], [40, 20]], random_state=0)
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    pd.DataFrame(degrees, columns=["a", "b"]).to_csv("places.csv", index=False)
    run("cluster places.csv --lat a --lon b -o labels.npy")
    assert adjusted_rand_score(groups, np.load("labels.npy")) == 1
