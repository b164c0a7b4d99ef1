"""A column of lists is a matrix, whichever library holds it and whichever function gets it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust import metrics, plot, text, tuning
from gpuclust.inputs.arrays import read_matrix
from gpuclust.reduction import Reduction

LABELS = np.arange(60) % 3
X = (np.random.default_rng(0).normal(size=(60, 4)) + 9 * np.eye(4)[LABELS]).astype(np.float32)


def arrow(rows, kind=None):
    lists = [None if row is None else list(row) for row in rows]
    return pa.array(lists, kind or pa.list_(pa.float32()))


def sliced(rows, kind=None):
    return arrow([rows[0], *rows, rows[0]], kind)[1:-1]


def chunked(rows):
    return pa.chunked_array([arrow(rows[:2]), arrow([]), sliced(rows[2:])])


FIXED = pa.list_(pa.float32(), 4)
VARIABLE = {
    "list": sliced,
    "large list": lambda rows: sliced(rows, pa.large_list(pa.float32())),
    "list view": lambda rows: sliced(rows, pa.list_view(pa.float32())),
    "chunked": chunked,
    "table": lambda rows: pa.table({"e": chunked(rows)}),
    "batch": lambda rows: pa.record_batch({"e": sliced(rows)}),
    "polars": lambda rows: pl.from_arrow(chunked(rows), rechunk=False),
    "polars frame": lambda rows: pl.DataFrame({"e": sliced(rows)}),
    "pandas": lambda rows: pd.Series(list(rows), index=np.arange(len(rows))[::-1]),
    "pandas frame": lambda rows: pd.DataFrame({"e": list(rows)}),
    "pandas on arrow": lambda rows: chunked(rows).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda rows: pd.Series(list(rows)).to_numpy(),
}
EVERY = VARIABLE | {
    "fixed": lambda rows: sliced(rows, FIXED),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray,
    "polars array": lambda rows: pl.DataFrame({"e": sliced(rows, FIXED)}),
}


@pytest.mark.parametrize("kind", EVERY)
def test_every_kind_is_the_float32_matrix(kind):
    column = EVERY[kind](X)
    assert_array_equal(read_matrix(column), X, strict=True)
    model = gpuclust.KMeans(3, random_state=0).fit(column)
    assert model.n_features_in_ == 4
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(model.predict(column), model.predict(X))


@pytest.mark.parametrize("kind", [FIXED, pa.list_(pa.float32()), pa.large_list(pa.float32())])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda c: c,
        pl.from_arrow,
        pd.arrays.ArrowExtensionArray,
    ],
)
def test_one_chunk_is_not_copied(kind, wrap):
    column = sliced(X, kind)
    assert np.shares_memory(read_matrix(wrap(column)), column.values.to_numpy())


@pytest.mark.parametrize("kind", VARIABLE)
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (None, "row 7 .* is null"),
        ([1.0, 2.0], "row 7 .counting from 0. has 2 values and row 0 has 4"),
        ([1.0, None, 3.0, 4.0], "NaN or infinity, first in row 7"),
    ],
)
def test_a_bad_row_is_named(kind, cell, message):
    with pytest.raises(ValueError, match=message):
        gpuclust.DBSCAN().fit(VARIABLE[kind]([*X[:7], cell, *X[8:]]))


def test_a_null_first_row_and_no_rows():
    with pytest.raises(ValueError, match=r"row 0 .* is null"):
        read_matrix(pd.Series([np.nan, [1.0], [2.0]]))
    with pytest.raises(ValueError, match="0 sample"):
        read_matrix(arrow([]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_among_other_columns_it_must_be_chosen(frame):
    table = frame({"e": X.tolist(), "t": np.arange(60) % 2})
    with pytest.raises(ValueError, match="pass it alone"):
        gpuclust.KMeans(3).fit(table)
    model = gpuclust.GDBSCAN([gpuclust.Within(3.0, "e")], min_weight=3)
    assert_array_equal(model.fit_predict(table), gpuclust.DBSCAN(3, min_samples=3).fit_predict(X))


USES = {
    "HDBSCAN": lambda X: gpuclust.HDBSCAN().fit(X).predict(X),
    "mixture": lambda X: gpuclust.GaussianMixture(3, random_state=0).fit(X).score_samples(X),
    "STDBSCAN": lambda X: gpuclust.STDBSCAN(3, 1, min_samples=3).fit_predict(X),
    "linkage": gpuclust.linkage,
    "distances": lambda X: gpuclust.pairwise_distances(X, X),
    "silhouette": lambda X: metrics.silhouette_samples(X, LABELS),
    "evaluate": lambda X: str(metrics.evaluate(X, LABELS)),
    "eps": lambda X: tuning.suggest_eps(X, 5).eps,
    "reduction": lambda X: Reduction("pca", random_state=0).fit_transform(X),
    "anisotropy": text.anisotropy,
    "centring": lambda X: text.CommonDirectionRemover().fit_transform(X),
    "representation": lambda X: text.Representation(reduce="pca", random_state=0).fit_points(X).X,
}


@pytest.mark.parametrize("use", USES)
def test_the_whole_library_takes_it(use):
    for kind in ("table", "pandas frame", "polars"):
        assert_array_equal(USES[use](EVERY[kind](X)), USES[use](X))


def test_a_plot_takes_it():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = plot.scatter(pd.DataFrame({"e": list(X[:, :2])}), ax=figure.subplots())
    assert_array_equal(np.sort(ax.collections[0].get_offsets(), axis=0), np.sort(X[:, :2], axis=0))
