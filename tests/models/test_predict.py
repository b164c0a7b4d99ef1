"""Prepared models, in Python and through `cluster --save` and `predict`."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust import text
from gpuclust.text._sentences import MINILM
from tests.models.cases import SAVED, TOPICS, X, frame
from tests.text.test_openai import KEY, server  # noqa: F401

FITTED, SOME = frame(0), slice(None, 20, -2)


@pytest.fixture
def run(cli):
    """Run a command, and return what it printed. It must fail just if an `error` is given."""
    FITTED.to_csv("in.csv", index=False)
    FITTED.iloc[SOME, ::-1].rename(columns=str.upper).to_csv("some.csv", index=False, sep=";")

    def run(line, error=""):
        status, out, err = cli(line)
        assert (status, error in err) == (bool(error), True), err
        return out

    return run


@pytest.mark.parametrize(
    "options",
    [
        "-a kmeans -k 5 --columns x,y --scale",
        "-a gmm -k 3 --columns x,y,lon --scale robust --reduce pca --components 2",
        "-a dbscan --lat lat --lon lon --eps 70km",
        "-a minibatch-kmeans -k 5 --lat lat --lon lon",
        "-a hdbscan --columns x,lon",
        "-a dbscan --columns x,lon --eps 0.5 --min-samples 4 --assign-noise",
        "-a dbscan --text note --eps 0.05 --min-samples 3 --assign-noise",
        "-a kmeans -k 4 --text note --reduce pca",
    ],
)
def test_fitted_rows_get_their_labels_back_from_another_file(options, run):
    run(f"cluster in.csv {options} -o all.npy --save m")
    run("predict m some.csv -o out.csv")
    labels = np.load("all.npy")
    assert len(set(labels[SOME])) > 1
    assert_array_equal(pd.read_csv("out.csv", sep=";")["cluster"], labels[SOME])
    assert_array_equal(gpuclust.load("m").predict(FITTED), labels)


def test_columns_may_have_other_names(run):
    run("cluster in.csv -a kmeans -k 3 --columns x,y --scale -o all.npy --save m")
    FITTED.rename(columns={"x": "a"}).to_csv("other.csv", index=False)
    run("predict m other.csv", "no column is named 'x'")
    run("predict m other.csv --columns a", "have 1 coordinates; the fitted had 2")
    run("predict m other.csv --text note", "--text does not apply")
    assert "adjusted Rand 1.000" in run("predict m other.csv --columns a,y --truth day -o out.npy")
    assert_array_equal(np.load("out.npy"), np.load("all.npy"))
    assert_array_equal(gpuclust.load("m").predict(FITTED[["x", "y"]].values), np.load("all.npy"))
    with pytest.raises(ValueError, match=r"must have 2 column\(s\), x, y, got 3"):
        gpuclust.load("m").predict(X)


def test_a_matrix_of_another_width_is_not_cut_to_fit(run):
    np.save("narrow.npy", X[:, :2])
    np.save("wide.npy", X)
    run("cluster narrow.npy -a kmeans -k 3 --save m")
    run("predict m wide.npy", "had 2 columns without names, but these have 3")
    run("predict m wide.npy --columns 0,1")


def test_the_command_takes_an_estimator_that_python_saved(run):
    model = gpuclust.KMeans(3, random_state=0).fit(FITTED[["lon", "x"]])
    gpuclust.save(model, "named")
    run("predict named some.csv -o out.npy")
    assert_array_equal(np.load("out.npy"), model.labels_[SOME])
    gpuclust.save(model.fit(FITTED[["lon", "x"]].values), "plain")
    run("predict plain some.csv", "takes 2 coordinate(s), but some.csv gives 4")
    run("predict plain some.csv --columns lon,x -o out.npy")
    assert_array_equal(np.load("out.npy"), model.labels_[SOME])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("-a optics --save m", "OPTICS cannot label new rows"),
        ("-a dbscan --time day --eps-time 7d --save m", "STDBSCAN cannot label new rows"),
        ("-a kmeans --save absent/m", "is missing or read-only"),
        ("-a kmeans --save out.csv", "-o writes the labels"),
    ],
)
def test_save_is_refused_before_anything_is_read(options, error, run):
    run(f"cluster absent.csv {options}", error)


def test_predict_names_what_is_wrong_with_the_model(run):
    Path("m").write_bytes((SAVED / "version-1" / "diana.gpuclust").read_bytes())
    run("predict m in.csv", "DIANA cannot label new rows")
    run("predict in.csv m", "The order is")
    run("predict absent in.csv", "There is no file absent")


def test_texts_go_to_openai_only_if_it_is_named_again(run, server):  # noqa: F811
    run("cluster in.csv -a kmeans -k 3 --text note --embed openai -o all.npy --save m")
    with zipfile.ZipFile("m") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    assert KEY.encode() not in saved and b"127.0.0.1" not in saved
    server.paid.clear()
    run("predict m some.csv --no-cache", "--embed 'openai:text-embedding-3-small'")
    for other in ("tfidf", "openai:larger", "openai:in.csv"):
        run(f"predict m some.csv --no-cache --embed {other}", "was fitted with the embedder")
    with pytest.raises(ValueError, match="sends texts to OpenAI"):
        gpuclust.load("m")
    assert not server.paid
    run("predict m some.csv --no-cache --embed openai -o out.npy")
    assert server.paid
    assert_array_equal(np.load("out.npy"), np.load("all.npy")[SOME])


def test_only_the_default_transformer_needs_no_naming(run, monkeypatch):
    monkeypatch.setattr(text.SentenceEmbedder, "_vectors", lambda self, texts: X[: len(texts)])
    Path("own").mkdir()
    for name, model in (("default", "minilm"), ("other", "sentence:own")):
        run(f"cluster in.csv -a kmeans -k 3 --text note --embed {model} --save {name}")
    assert gpuclust.load("default").preparation.representation.embedder_.model == MINILM
    run("predict other in.csv", f"sentence:{Path('own').resolve()}")
    run("predict other in.csv --embed minilm", "was fitted with the embedder")
    run("predict other in.csv --embed sentence:own")


def test_word_vectors_are_found_from_elsewhere_and_must_be_the_same(run, monkeypatch):
    pytest.importorskip("gensim")
    lines = [f"{word} {i} 1\n" for i, topic in enumerate(TOPICS) for word in topic.split()]
    (vectors := Path("vectors.txt").resolve()).write_text("".join(lines))
    steps = text.Representation("vectors:vectors.txt")
    model = gpuclust.KMeans(3, random_state=0).fit(steps.fit_points(TOPICS).X)
    Path("below").mkdir()
    gpuclust.save(model, "below/m", preparation=steps)
    monkeypatch.chdir("below")
    assert_array_equal(gpuclust.load("m").predict(["moon", ""]), [model.labels_[2], -1])
    Path("copy.txt").write_text(vectors.read_text())
    vectors.write_text("".join(lines[1:]))
    run("predict m ../in.csv --text note", "missing or has other contents")
    run("predict m ../in.csv --text note --embed vectors:copy.txt")
