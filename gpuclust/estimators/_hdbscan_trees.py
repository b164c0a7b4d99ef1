"""HDBSCAN's trees: NumPy arrays that also have the methods of the `hdbscan` package's trees."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gpuclust.hierarchy.reachability import Hierarchy
from gpuclust.inputs.incomplete import Kept
from gpuclust.inputs.parameters import check_choice, check_integer, check_real

_MOST_LEAVES = 40


class _Tree(np.ndarray):
    """An array with what its picture needs beside it. Parts and arithmetic give plain arrays."""

    _beside: tuple[Any, ...]

    def __new__(cls, array: np.ndarray, *beside: Any) -> Self:
        tree = array.view(cls)
        tree._beside = beside
        return tree

    def __array_finalize__(self, source: Any) -> None:
        self._beside = getattr(source, "_beside", ())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __reduce__(self) -> Any:
        return type(self), (np.asarray(self), *self._beside)

    def to_numpy(self) -> np.ndarray:
        """Return a plain copy."""
        return np.array(self)

    def to_pandas(self) -> Any:
        """Return a `pandas.DataFrame` with a row for each of this array's."""
        import pandas

        return pandas.DataFrame(self._columns())

    def _columns(self) -> dict[str, np.ndarray]:
        raise NotImplementedError


class CondensedTable(_Tree):
    """Records of `parent`, `child`, `lambda_val` and `child_size`.

    Beside them are the rows' labels, and each label's cluster.
    """

    def plot(
        self,
        leaf_separation: float = 1,
        cmap: Any = "viridis",
        select_clusters: bool = False,
        label_clusters: bool = False,
        selection_palette: Sequence[Any] | None = None,
        axis: Any = None,
        colorbar: bool = True,
        log_size: bool = False,
        max_rectangles_per_icicle: int = 20,
    ) -> Any:
        """Draw the picture of `gpuclust.plot.condensed_tree` on `axis`, and return the axes.

        Selected clusters are always in colour, from `selection_palette` if it is given.
        `label_clusters` writes their labels on them. The other arguments are ignored.
        """
        from gpuclust.plot._trees import draw_condensed

        labels, palette = self._beside[0], selection_palette
        return draw_condensed(self, labels, ax=axis, palette=palette, named=label_clusters)

    def to_networkx(self) -> Any:
        """Return a directed graph whose edges weigh `lambda_val` and whose nodes have a `size`."""
        sizes = dict(self[["child", "child_size"]].tolist())
        return _descent(self["parent"], self["child"], self["lambda_val"], sizes)

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: self[name] for name in self.dtype.names or ()}

    # The manual of the hdbscan package has its readers use these two.
    _raw_tree = property(np.asarray)

    def _select_clusters(self) -> list[int]:
        return self._beside[1].tolist()


class LinkageTable(_Tree):
    """SciPy's linkage matrix. Beside it are the hierarchy and the rows that took part."""

    def plot(
        self,
        axis: Any = None,
        truncate_mode: str | None = None,
        p: int = 0,
        vary_line_width: bool = True,
        cmap: Any = "viridis",
        colorbar: bool = True,
    ) -> Any:
        """Draw the picture of `gpuclust.plot.dendrogram` on `axis`, and return the axes.

        It has `p` leaves if `truncate_mode` is "lastp". Otherwise it has 40 at most, and under
        "level" no more than `p` levels can hold. The other arguments are ignored.
        """
        from gpuclust.plot._trees import dendrogram

        mode = check_choice("truncate_mode", truncate_mode or "none", ("none", "lastp", "level"))
        leaves = _MOST_LEAVES
        if mode != "none" and check_integer("p", p, 0):
            leaves = max(2, p) if mode == "lastp" else min(leaves, 2 ** (p + 1))
        return dendrogram(self, max_leaves=leaves, ax=axis)

    def get_clusters(self, cut_distance: float, min_cluster_size: int = 5) -> np.ndarray:
        """Merge below `cut_distance`, and label the parts of at least `min_cluster_size` rows."""
        hierarchy, kept = self._beside
        return cut(hierarchy, kept, cut_distance, min_cluster_size)

    def to_networkx(self) -> Any:
        """Return a directed graph whose edges weigh the height, and whose merges have a `size`."""
        merges = self._columns()["parent"]
        sizes = dict(zip(merges.tolist(), self[:, 3].tolist(), strict=True))
        return _descent(merges.repeat(2), self[:, :2].ravel(), self[:, 2].repeat(2), sizes)

    def _columns(self) -> dict[str, np.ndarray]:
        names = ("left_child", "right_child", "distance", "size")
        merges = len(self) + 1 + np.arange(len(self))
        return {"parent": merges} | {name: self[:, place] for place, name in enumerate(names)}


class EdgeTable(_Tree):
    """Rows of (row, row, mutual reachability). Beside them are the fitted rows, or None."""

    def plot(
        self,
        axis: Any = None,
        node_size: float = 40,
        node_color: Any = "k",
        node_alpha: float = 0.8,
        edge_alpha: float = 0.5,
        edge_cmap: Any = "viridis_r",
        edge_linewidth: float = 2,
        vary_line_width: bool = True,
        colorbar: bool = True,
    ) -> Any:
        """Draw the edges on `axis`, coloured by height, and return the axes.

        Rows of more than two columns are drawn on their first two principal axes.
        """
        from gpuclust.plot._trees import draw_edges

        nodes = {"s": node_size, "c": node_color, "alpha": node_alpha}
        lines = {"alpha": edge_alpha, "cmap": edge_cmap, "linewidths": edge_linewidth}
        return draw_edges(self, self._beside[0], axis, nodes, lines, vary_line_width, colorbar)

    def to_networkx(self) -> Any:
        """Return a graph whose edges weigh the height. A dense row is its node's `data`."""
        import networkx

        graph, rows = networkx.Graph(), self._beside[0]
        graph.add_weighted_edges_from(_edges(*self._columns().values()))
        if isinstance(rows, np.ndarray):
            networkx.set_node_attributes(graph, dict(enumerate(map(tuple, rows))), "data")
        return graph

    def _columns(self) -> dict[str, np.ndarray]:
        first, second = self[:, :2].astype(np.int64).T
        return {"from": first, "to": second, "distance": self[:, 2]}


def cut(hierarchy: Hierarchy, kept: Kept, cut_distance: Any, min_cluster_size: Any) -> np.ndarray:
    """Return the labels of all rows where the hierarchy is cut as the caller asks."""
    height = check_real("cut_distance", cut_distance, zero=True, infinite=True)
    size = check_integer("min_cluster_size", min_cluster_size, 1)
    return kept.labels(hierarchy.cut(height, size))


def _edges(starts: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> Any:
    return zip(starts.tolist(), ends.astype(np.int64).tolist(), weights.tolist(), strict=True)


def _descent(
    parents: np.ndarray, children: np.ndarray, weights: np.ndarray, sizes: dict[int, float]
) -> Any:
    import networkx

    graph = networkx.DiGraph()
    graph.add_weighted_edges_from(_edges(parents, children, weights))
    networkx.set_node_attributes(graph, sizes, "size")
    return graph
