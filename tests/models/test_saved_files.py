"""Files that earlier releases wrote must open, and answer as their models did before saving."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuclust
from gpuclust.models._archive import VERSION
from tests.models import cases

FILES = sorted(cases.SAVED.glob("*/*.gpuclust"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_file_gives_its_recorded_answers(path):
    if path.stem == "dec":
        pytest.importorskip("torch")
    model = gpuclust.load(path, device="cpu")
    found = cases.answers(model, cases.new_rows(path.parent, model))
    with np.load(path.with_suffix(".npz")) as expected:
        for name, value in expected.items():
            assert_allclose(found[name], value, rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("name", ["tfidf-scripts", "word2vec-scripts"])
def test_an_old_model_keeps_its_words_until_it_is_fitted_again(name, tmp_path):
    folder = cases.SAVED / "version-1"
    gpuclust.save(gpuclust.load(folder / f"{name}.gpuclust"), tmp_path / "model")
    model = gpuclust.load(tmp_path / "model")
    with np.load(folder / f"{name}.npz") as expected:
        assert_allclose(cases.answers(model, folder / "new.csv")["X"], expected["X"], atol=1e-6)
    embedder = model.preparation.representation.embedder_.fit(["पानी नदी"] * 2)
    assert "पानी" in getattr(embedder, "terms_" if name == "tfidf-scripts" else "words_")


def test_the_present_version_has_a_file_of_every_case():
    present = {path.stem for path in FILES if path.parent.name == f"version-{VERSION}"}
    assert present == {*cases.ESTIMATORS, *cases.PREPARED}
