"""What the caller does with its arrays and lists after a fit changes no prediction."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuclust
from gpuclust.files.preparation import Preparation
from gpuclust.models import Anchors, PreparedModel
from gpuclust.reduction import Reduction
from gpuclust.text import CommonDirectionRemover, Representation, TfidfEmbedder
from tests.models.cases import NEW, X


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (Reduction("tsne"), np.array),
        (Reduction("tsne"), sparse.csr_array),
        (Reduction("pca"), np.array),
        (CommonDirectionRemover(1), np.array),
    ],
)
def test_a_step_keeps_neither_its_input_nor_its_output(step, kind):
    rows = kind(X)
    places = step.fit_transform(rows)
    before = step.transform(NEW)
    rows *= -1
    places *= -1
    assert_array_equal(step.transform(NEW), before)


def test_tfidf_keeps_the_stop_words_of_its_fit(tmp_path):
    stop_words, texts = ["red"], ["red apple", "green apple", "green pear"]
    embedder = TfidfEmbedder(stop_words=stop_words).fit(texts)
    steps = Representation(TfidfEmbedder(stop_words=stop_words)).fit(texts)
    before = embedder.transform(texts)
    stop_words.append("apple")
    gpuclust.save(gpuclust.KMeans(2).fit(before), tmp_path / "model", preparation=steps)
    loaded = gpuclust.load(tmp_path / "model").preparation.representation
    for after in (embedder.transform(texts), steps.points(texts).X, loaded.points(texts).X):
        assert_array_equal(after.toarray(), before.toarray())


def test_a_prepared_model_keeps_its_own_anchors():
    estimator = gpuclust.DBSCAN(1.0).fit(X)
    anchors = Anchors(X.copy(), estimator.labels_.copy())
    model = PreparedModel(estimator, Preparation(), anchors)
    before = model.predict(NEW)
    anchors.rows[:] = 0
    anchors.labels[:] = 0
    assert (estimator.predict(NEW) == -1).any()
    assert_array_equal(model.predict(NEW), before)


def test_equal_rows_are_saved_once(tmp_path):
    estimator = gpuclust.HDBSCAN().fit(X)
    anchors = Anchors(X.copy(), estimator.labels_)
    gpuclust.save(PreparedModel(estimator, Preparation(), anchors), tmp_path / "model")
    assert (tmp_path / "model").read_bytes().count(X.tobytes()) == 1
