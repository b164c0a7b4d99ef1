import io
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from sklearn import datasets, metrics

import gpuclust
from gpuclust import plot, tuning

X, Y = datasets.make_blobs(150, centers=[[0, 0], [9, 0], [0, 14]], random_state=0)


@pytest.fixture
def ax():
    """Axes whose figure must render when the test ends."""
    figure = Figure(figsize=(7, 4.5))
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=30)


def ticks(labels):
    return [label.get_text() for label in labels]


def test_rows_that_hdbscan_could_not_use_are_no_clusters(ax):
    plot.contingency([0, 0, 0, 1, 1], [-3, -2, 0, 1, -1], ax=ax)
    names = ticks(ax.get_xticklabels())
    assert names[:2] == ["0", "1"] and set(names[2:]) == {"missing", "infinite", "noise"}


def test_k_distance_marks_the_suggestion(ax):
    found = tuning.suggest_eps(X, device="cpu")
    curve, suggested, knee = plot.k_distance(found, ax=ax).lines
    np.testing.assert_array_equal(curve.get_ydata(), found.k_distances)
    assert (suggested.get_ydata()[0], knee.get_ydata()[0]) == (found.eps, found.candidates[-1].eps)


def test_a_long_curve_is_thinned_and_outliers_are_cut_off(ax):
    plot.k_distance(np.append(np.linspace(0, 1, 10**5), 1e9), ax=ax)
    assert len(ax.lines[0].get_xdata()) == 2000 and ax.get_ylim()[1] < 3


def test_elbow_marks_the_choice(ax):
    choice = tuning.choose_k(X, range(2, 7), device="cpu")
    curve, mark = plot.elbow(choice, ax=ax).lines
    assert list(curve.get_ydata()) == [t.sse for t in choice.trials] and mark.get_xdata()[0] == 3
    with pytest.raises(ValueError, match="bic=True"):
        plot.elbow(choice, score="bic", ax=ax)


def test_grid_frames_the_best_cell(ax):
    grid = tuning.dbscan_grid(X, [0.01, 2, 50], [3, 9], device="cpu")
    plot.grid(grid, "silhouette", ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), grid.table("silhouette"))
    assert ax.patches[0].get_x() == 0.5 and ax.texts[1].get_text() == "3\n0%"


def test_silhouette_leaves_noise_out(ax):
    plot.silhouette(X, np.where(np.arange(150) < 9, -1, Y), ax=ax, device="cpu")
    assert ticks(ax.get_yticklabels()) == ["0", "1", "2"]
    assert ax.lines[1].get_xdata()[0] == pytest.approx(metrics.silhouette_score(X[9:], Y[9:]))


def test_contingency_is_diagonal_and_shows_text_as_text(ax):
    classes = pd.Series(np.array([r"$\nonsense$", "a", "b"], object)[Y])
    plot.contingency(classes, np.array([7, -1, 2])[Y], ax=ax)
    assert ticks(ax.get_xticklabels()) == ["7", "2", "noise"]
    assert ticks(ax.get_yticklabels())[1:] == ["a", "b"]
    np.testing.assert_array_equal(ax.images[0].get_array(), np.eye(3)[:, [0, 2, 1]])


def test_labels_keep_their_names_in_any_container(ax):
    pl = pytest.importorskip("polars")
    plot.contingency(pl.Series(["b", "a"], dtype=pl.Categorical), [0, 1], ax=ax)
    assert ticks(ax.get_yticklabels()) == ["a", "b"]


def test_contingency_pools_small_clusters(ax):
    plot.contingency(Y, np.arange(150), max_groups=5, ax=ax)
    assert ticks(ax.get_xticklabels())[-1] == "145 others"
    np.testing.assert_allclose(ax.images[0].get_array().sum(axis=1), 1)


def test_reachability_has_a_bar_for_each_row(ax):
    model = gpuclust.OPTICS(device="cpu").fit(X)
    bars = plot.reachability(model, ax=ax).collections[0].get_paths()
    heights = [bar.vertices[:, 1].max() for bar in bars]
    np.testing.assert_array_equal(heights[1:], model.reachability_[model.ordering_][1:])
    with pytest.raises(ValueError, match="OPTICS has no condensed_tree_"):
        plot.condensed_tree(model)


def test_dendrogram_shows_the_last_merges(ax):
    matrix = hierarchy.linkage(X, "ward")
    lines = plot.dendrogram(matrix, max_leaves=3, ax=ax).collections[0].get_segments()
    assert ticks(ax.get_xticklabels()) == ["(50)"] * 3
    assert {line[-1, 1] for line in lines} == set(matrix[-2:, 2])


def test_dendrogram_of_a_model_names_rows_and_colours_clusters(ax):
    model = gpuclust.AgglomerativeClustering(2, compute_distances=True, device="cpu")
    plot.dendrogram(model.fit([[0], [9], [1], [11]]), names=list("axby"), ax=ax)
    assert ticks(ax.get_xticklabels()) == list("abxy")
    assert len(np.unique(ax.collections[0].get_colors(), axis=0)) == 2


def test_condensed_tree_colours_the_selected_clusters(ax):
    plot.condensed_tree(gpuclust.HDBSCAN(20, device="cpu").fit(X), ax=ax)
    widths = [np.ptp(shape.get_paths()[0].vertices[:, 0]) for shape in ax.collections]
    assert sorted(widths) == pytest.approx([50, 50, 50, 100, 150])
    assert sum(np.ptp(shape.get_facecolor()[0, :3]) > 0 for shape in ax.collections) == 3


def test_scatter_projects_wide_rows(ax):
    plot.scatter(np.hstack([X, X]), Y, ax=ax)
    assert "of variance" in ax.get_xlabel() and len(ax.collections[0].get_offsets()) == 150
    assert ticks(ax.get_legend().get_texts()) == ["0 (50)", "1 (50)", "2 (50)"]


def test_a_small_cluster_shows_amid_a_crowd_of_noise(ax):
    points, labels = np.random.default_rng(0).random((100_000, 2)), np.full(100_000, -1)
    points[:3], labels[:3] = 0.5, 0
    image = plot.scatter(points, labels, ax=ax).images[0].get_array()
    colored = np.argwhere((np.ptp(image[..., :3], axis=2) > 0) & (image[..., 3] > 0))
    assert len(colored) and (abs(colored - 250) <= 2).all() and not ax.collections


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "openTSNE", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[tsne\]"'):
        plot.scatter(X, method="tsne")


def test_arrays_on_a_device_are_tuned_and_drawn(backend, ax):
    rows = backend.asarray(X)
    labels = tuning.dbscan_grid(rows, 3, 4, sample_size=50).best.labels
    assert type(labels) is type(rows)
    plot.silhouette(rows, labels, ax=ax)
    assert ax.lines[1].get_xdata()[0] == pytest.approx(metrics.silhouette_score(X, Y))
    assert len(plot.scatter(rows, labels, ax=ax).collections[-1].get_offsets()) == 150
