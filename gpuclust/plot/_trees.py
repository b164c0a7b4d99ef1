"""Pictures of hierarchies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.sparse.rows import SparseRows
from gpuclust.inputs.arrays import to_host
from gpuclust.inputs.parameters import InputError, check_integer
from gpuclust.inputs.sparse import as_matrix
from gpuclust.plot._scatter import in_the_plane
from gpuclust.plot._style import (
    GREY,
    MOST_DRAWN,
    MUTED,
    Groups,
    axes,
    numbers,
    read_groups,
    thinned,
)

_STEPS_OF_ICICLE = 200


def reachability(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted `OPTICS`, whose clusters are valleys. Unreachable rows touch the top.

    Where rows share a bar it shows their greatest reachability, so no ridge is lost.
    """
    _require(model, "reachability_", "a fitted OPTICS")
    order = numbers(model.ordering_, "ordering_").astype(np.int64)
    reach = numbers(model.reachability_, "reachability_")[order]
    groups = read_groups(model.labels_, "labels_")
    top = 1.05 * reach[np.isfinite(reach)].max(initial=0) or 1.0
    edges = thinned(len(reach) + 1, MOST_DRAWN)
    heights = np.minimum(np.maximum.reduceat(reach, edges[:-1]), top)
    codes = groups.codes[order[(edges[:-1] + edges[1:]) // 2]]
    ax = axes(ax, "rows in the order of OPTICS", "reachability")
    xs, ys = (
        (edges[:-1], edges[:-1], edges[1:], edges[1:]),
        (0 * heights, heights, heights, 0 * heights),
    )
    bars = np.stack([np.transpose(xs), np.transpose(ys)], axis=2)
    colors = groups.colors[codes]
    ax.add_collection(PolyCollection(list(bars), facecolors=colors, edgecolors=colors, lw=0.6))
    ax.set(xlim=(0, len(reach)), ylim=(0, top))
    return ax


def dendrogram(
    tree: Any, *, max_leaves: int = 40, names: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the last merges of a linkage matrix, or of a fitted model that has one.

    That is `AgglomerativeClustering`, `DIANA` with its whole tree, or `HDBSCAN`. A leaf is one
    row, by its entry in `names`, or a count of rows in brackets. A model's branches take the
    colour of their cluster. HDBSCAN's last merges are mostly of single outliers, so
    `condensed_tree` shows it better.
    """
    most, matrix = check_integer("max_leaves", max_leaves, 2), _linkage_of(tree)
    n, finite = len(matrix) + 1, np.isfinite(matrix[:, 2])
    matrix[~finite, 2] = 1.1 * matrix[finite, 2].max(initial=1e-300)
    colors = np.full((2 * n - 1, 3), 0.4)
    if hasattr(tree, "labels_"):
        groups = read_groups(tree.labels_, "labels_")
        codes = _common_codes(matrix, np.where(groups.is_noise[groups.codes], -1, groups.codes))
        colors[codes >= 0] = groups.colors[codes[codes >= 0]]
    named = None if names is None else read_groups(names, "names", n)

    def leaf(node: int) -> str:
        if node >= n:
            return f"({matrix[node - n, 3]:,.0f})"
        return named.names[named.codes[node]] if named else str(node)

    ax = axes(ax, "rows (counts in brackets)" if n > most else "rows", "height of the merge")
    order = hierarchy.dendrogram(matrix, most, "lastp", no_plot=True, leaf_label_func=leaf)
    places = {node: (float(x), 0.0) for x, node in enumerate(order["leaves"])}
    lines, shades = [], []
    for node in range(2 * n - len(places), 2 * n - 1):
        children, height = matrix[node - n, :2].astype(int).tolist(), matrix[node - n, 2]
        middle = sum(places[child][0] for child in children) / 2
        places[node] = middle, height
        for child in children:
            lines.append([places[child], (places[child][0], height), (middle, height)])
            shades.append(colors[child])
    ax.add_collection(LineCollection(lines, colors=shades))
    ax.set_xticks(range(len(order["ivl"])), order["ivl"], rotation=90, fontsize=8)
    ax.set(xlim=(-1, len(order["ivl"])), ylim=(0, 1.05 * matrix[:, 2].max() or 1))
    return ax


def _linkage_of(tree: Any) -> np.ndarray:
    """Return a new matrix in SciPy's form."""
    if not hasattr(tree, "fit"):
        matrix = numbers(tree, "tree")
    elif (
        whole := getattr(tree, "linkage_", getattr(tree, "single_linkage_tree_", None))
    ) is not None:
        matrix = numbers(whole, "tree")
    else:
        _require(tree, "distances_", "a whole tree: pass compute_distances or compute_full_tree")
        children, sizes = numbers(tree.children_, "children_"), [1] * tree.n_leaves_
        for first, second in children.astype(np.int64).tolist():
            sizes.append(sizes[first] + sizes[second])
        heights = numbers(tree.distances_, "distances_")
        matrix = np.column_stack([children, heights, sizes[tree.n_leaves_ :]])
    if matrix.ndim != 2 or matrix.shape[1] != 4 or len(matrix) == 0:
        raise InputError(f"tree must be a linkage matrix of 4 columns, got {matrix.shape}.")
    return matrix.copy()


def _common_codes(matrix: np.ndarray, of_rows: np.ndarray) -> np.ndarray:
    """Return each node's cluster, noise aside: negative if it has none, or several."""
    codes = of_rows.tolist()
    for first, second in matrix[:, :2].astype(np.int64).tolist():
        a, b = codes[first], codes[second]
        codes.append(b if a == -1 else a if b in (a, -1) else -2)
    return np.array(codes)


def condensed_tree(model: Any, *, max_clusters: int = 200, ax: Axes | None = None) -> Axes:
    """Draw a fitted `HDBSCAN`'s clusters, each as wide as the rows it holds at each distance.

    Selected clusters and their descendants are in colour. The `max_clusters` largest are drawn.
    """
    _require(model, "condensed_tree_", "a fitted HDBSCAN")
    most = check_integer("max_clusters", max_clusters, 1)
    return draw_condensed(model.condensed_tree_, model.labels_, most, ax=ax)


def draw_condensed(
    table: np.ndarray,
    labels: Any,
    most: int = 200,
    *,
    ax: Axes | None = None,
    palette: Sequence[Any] | None = None,
    named: bool = False,
) -> Axes:
    """Draw a condensed tree. `palette` colours the labels in turn, and `named` writes them."""
    groups = read_groups(labels, "labels_")
    if palette is not None:
        colors = to_rgba_array(palette)[:, :3]
        groups.colors[~groups.is_noise] = np.resize(colors, (np.sum(~groups.is_noise), 3))
    n, splits = len(groups.codes), table[table["child"] >= len(groups.codes)]
    splits = splits[np.argsort(splits["child"])]
    parents = np.append(0, splits["parent"] - n)
    bounds = table["parent"].searchsorted(n + np.arange(len(parents) + 1))
    sizes = np.add.reduceat(table["child_size"], bounds[:-1])
    with np.errstate(divide="ignore"):
        exits, births = 1 / table["lambda_val"], np.append(np.inf, 1 / splits["lambda_val"])
    seen = exits[(exits > 0) & np.isfinite(exits)]
    low, high = (0.8 * seen.min(), 1.25 * seen.max()) if len(seen) else (0.1, 1.0)
    exits, births = exits.clip(low, high), births.clip(low, high)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:most])  # a parent is larger than its child
    middles, codes = _nested_middles(parents, sizes, shown), _selected(table, parents, groups)

    ax = axes(ax, "width: rows in the cluster", "distance")
    for cluster in shown:
        own, x = slice(*bounds[cluster : cluster + 2]), middles[cluster]
        left = sizes[cluster] - np.append(0, np.cumsum(table["child_size"][own])[:-1])
        # Steps even in log distance, so that the long stretch before the first exits is kept.
        ys = np.geomspace(births[cluster], exits[own][-1], _STEPS_OF_ICICLE)
        half = left[np.minimum((-exits[own]).searchsorted(-ys), len(left) - 1)] / 2
        color = GREY if codes[cluster] < 0 else groups.colors[codes[cluster]]
        ax.fill_betweenx(ys, x - half, x + half, color=color, linewidth=0.5)
        ax.plot([middles[parents[cluster]], x], [births[cluster]] * 2, color=MUTED, linewidth=0.6)
        if named and codes[cluster] >= 0 and (not cluster or codes[parents[cluster]] < 0):
            ax.text(x, births[cluster], groups.names[codes[cluster]], ha="center", va="bottom")
    ax.set(xticks=[], yscale="log", ylim=(low, high))
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
    return ax


def draw_edges(
    edges: np.ndarray,
    rows: Any,
    ax: Axes | None,
    nodes: dict[str, Any],
    lines: dict[str, Any],
    tapered: bool,
    colorbar: bool,
) -> Axes:
    """Draw a spanning tree on its `rows`, with Matplotlib's options for `nodes` and `lines`."""
    if rows is None:
        raise InputError(
            "This picture needs coordinates, which precomputed distances lack. Draw "
            "single_linkage_tree_ or condensed_tree_ instead."
        )
    edges = edges[np.isfinite(edges[:, 2])]
    joined, ends = np.unique(edges[:, :2].astype(np.int64), return_inverse=True)
    rows = as_matrix(rows, to_host) if isinstance(rows, SparseRows) else to_host(rows)
    points, names = in_the_plane(rows[joined], None, "euclidean", 0, "cpu")
    heights, ax = edges[:, 2], axes(ax, *names)
    drawn = LineCollection(list(points[ends]), array=heights, rasterized=len(ends) > 2000, **lines)
    if tapered:  # edges are sorted, so the shortest are drawn widest
        drawn.set_linewidth(list(lines["linewidths"] * np.linspace(1.5, 0.25, len(ends))))
    ax.add_collection(drawn)
    ax.scatter(*points.T, linewidths=0, rasterized=drawn.get_rasterized(), **nodes)
    if colorbar:
        ax.figure.colorbar(drawn, ax=ax, label="mutual reachability")
    return ax


def _nested_middles(parents: np.ndarray, sizes: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Divide each cluster's stretch of the axis among its children, by their sizes."""
    shared = np.bincount(parents[shown[1:]], sizes[shown[1:]], len(sizes))
    widths, free, middles = np.zeros((3, len(sizes)))
    widths[0], middles[0] = 1.2 * sizes[0], 0.6 * sizes[0]
    for cluster in shown[1:]:
        parent = parents[cluster]
        widths[cluster] = widths[parent] * sizes[cluster] / shared[parent]
        free[cluster], middles[cluster] = free[parent], free[parent] + widths[cluster] / 2
        free[parent] += widths[cluster]
    return middles


def _selected(table: np.ndarray, parents: np.ndarray, groups: Groups) -> np.ndarray:
    """Return the group that all rows of each cluster have, or -1."""
    n = len(groups.codes)
    rows = table[table["child"] < n]
    codes = np.where(groups.is_noise[groups.codes], -1, groups.codes)[rows["child"]]
    least, most = np.full(len(parents), n), np.full(len(parents), -1)
    np.minimum.at(least, rows["parent"] - n, codes)
    np.maximum.at(most, rows["parent"] - n, codes)
    for cluster in range(len(parents) - 1, 0, -1):
        parent = parents[cluster]
        least[parent], most[parent] = min(least[[parent, cluster]]), max(most[[parent, cluster]])
    return np.where(least == most, most, -1)


def _require(model: Any, attribute: str, wanted: str) -> None:
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not hasattr(model, attribute):
        raise InputError(f"This picture needs {wanted}. {type(model).__name__} has no {attribute}.")
