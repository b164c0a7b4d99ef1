"""The official client against a loopback server that enforces the API's documented limits."""

import traceback

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from gpuclust import text
from tests.text.mock_openai import KEY, serving, vector


def expected(texts, width=4):
    return normalize([vector(piece, width) for piece in texts])


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path) as server:
        yield server


def test_each_text_is_paid_for_once_and_empty_ones_never(server):
    with pytest.warns(text.EmptyTextWarning):
        X = text.embedder("openai").fit_transform(["b", "", "a", "b"])
    np.testing.assert_allclose(X[[0, 2, 3]], expected("bab"), atol=1e-6)
    assert not X[1].any()
    text.embedder("openai").transform(["a", "c"])
    assert server.paid == [["b", "a"], ["c"]]


def test_the_cache_tells_models_apart_and_can_be_left_out(server):
    for options in ({}, {"model": "text-embedding-3-large"}, {"cache": False}):
        text.OpenAIEmbedder(**options).transform(["a"])
    assert text.OpenAIEmbedder(dimensions=2).transform(["a"]).shape == (1, 2)
    assert len(server.paid) == 4


def test_long_texts_are_sent_whole_within_the_limits(server):
    texts = [" ".join(f"{i}-{n}" for n in range(2500)) for i in range(25)] + ["語" * 6000]
    X = text.OpenAIEmbedder().transform(texts)
    assert len(server.paid) == 2
    pieces = [piece for request in server.paid for piece in request if piece.startswith("0-")]
    assert " ".join(pieces) == texts[0]
    mean = sum(len(piece) * vector(piece) for piece in pieces)
    np.testing.assert_allclose(X[:1], normalize([mean]), atol=1e-6)


def test_rate_limits_and_faults_are_retried(server):
    server.statuses += [429, 500]
    np.testing.assert_allclose(text.OpenAIEmbedder().transform(["a"]), expected("a"), atol=1e-6)
    assert not server.statuses


def test_a_failed_run_resumes(server):
    texts, model = [f"text {i}" for i in range(2050)], text.OpenAIEmbedder(max_retries=0)
    server.statuses += [200, 500]
    with pytest.raises(RuntimeError, match="resumes") as caught:
        model.transform(texts)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    np.testing.assert_allclose(model.transform(texts), expected(texts), atol=1e-6)
    assert [len(request) for request in server.paid] == [2048, 2]


def test_neither_key_nor_text_is_kept(tmp_path):
    model = text.Representation("openai").fit(["a confidential text"])
    kept = repr(vars(model.embedder_)).encode() + (tmp_path / "embeddings.sqlite").read_bytes()
    assert KEY.encode() not in kept and b"confidential" not in kept
    assert (tmp_path / "embeddings.sqlite").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("key", "message"), [("", "need a key"), ("wrong", "refused the key")])
def test_a_bad_key_is_explained(monkeypatch, key, message):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises((ValueError, RuntimeError), match=message):
        text.OpenAIEmbedder().transform(["a"])


def test_a_damaged_cache_is_named(server, tmp_path):
    (tmp_path / "embeddings.sqlite").write_text("no database, but long enough to be taken for one")
    with pytest.raises(OSError, match=r"embeddings\.sqlite.*Delete it"):
        text.OpenAIEmbedder().transform(["a"])
    assert not server.paid
