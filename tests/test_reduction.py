import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

from gpuclust.reduction import Reduction

X, Y = datasets.make_blobs(200, 8, centers=3, random_state=0)


@pytest.mark.parametrize("rows", [X, X + 1e9, sparse.csr_array(X)])
def test_pca_is_right_for_offset_and_sparse_rows(rows):
    want = PCA(2, svd_solver="full").fit_transform(X)
    np.testing.assert_allclose(abs(Reduction().fit_transform(rows)), abs(want), atol=1e-4)


@pytest.mark.parametrize("method", ["tsne", "umap"])
def test_layouts_separate_blobs_and_place_other_rows(method):
    rows, labels = np.vstack([X, X[:1].repeat(30, axis=0)]), np.append(Y, [Y[0]] * 30)
    model = Reduction(method, n_neighbors=15, max_rows=120, device="cpu")
    places = model.fit_transform(rows)
    assert model.embedding_.shape == (120, 2) and silhouette_score(places, labels) > 0.6
    assert silhouette_score(model.transform(X + 0.01), Y) > 0.6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "mds"}, "method must be"),
        ({"n_components": 9}, "at most 8"),
        ({"method": "tsne", "n_components": 4}, "at most 3"),
        ({"metric": "manhattan"}, "For pca, metric"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        Reduction(**options).fit(X)
