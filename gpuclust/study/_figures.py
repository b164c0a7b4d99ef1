"""The pictures of a report."""

import io
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.transforms import Bbox
from PIL import Image
from scipy import sparse

from gpuclust import plot
from gpuclust.profiles import Description
from gpuclust.profiles._wording import one_line
from gpuclust.reduction import Reduction
from gpuclust.study._findings import Findings, Run, View
from gpuclust.tuning import EpsSuggestion, KChoice

_PANEL_INCHES, _DOTS_PER_INCH = (6.2, 4.2), 110
_MOST_NAMED, _LONGEST_NAME = 40, 28


class Projection(NamedTuple):
    """Positions in the plane for some `rows` of the input, and the caption of their map."""

    places: np.ndarray
    rows: np.ndarray
    metric: str
    caption: str


def project(study: Findings, view: View) -> Projection:
    """Return the rows as they are if they have one or two columns, and else their UMAP."""
    X, rows = view.points.X, np.flatnonzero(view.points.kept)
    if X.shape[1] <= 2 and not sparse.issparse(X):
        return Projection(X, rows, view.metric, "All rows, at their own coordinates.")
    options: dict[str, Any] = {"random_state": study.random_state, "device": study.device}
    places = Reduction("umap", metric=view.metric, **options).fit_transform(X)
    caption = (
        "UMAP of all rows. It keeps neighbours together, but not sizes or the distances between "
        "groups."
    )
    return Projection(places, rows, "euclidean", caption)


def maps(study: Findings, projection: Projection, runs: list[tuple[Run, Description]]) -> bytes:
    """Draw the rows by the clusters of each run, and by class.

    Where clusters have terms, these stand on the map in place of a legend.
    """
    count, named = len(runs) + (study.truth is not None), study.texts is not None
    panels = [
        (f"{run.method} on {run.representation}", run.labels, _names(found, 2 if count < 3 else 1))
        for run, found in runs
    ]
    if study.truth is not None:
        classes, sizes = np.unique(study.truth, return_counts=True)
        largest = classes[np.argsort(-sizes, kind="stable")[:_MOST_NAMED]].tolist()
        panels.append(("Known classes", study.truth, {name: str(name) for name in largest}))
    figure, axes = _panels(count)
    places, metric = projection.places, projection.metric
    named &= places.shape[1] == 2 and metric != "haversine"
    for ax, (title, labels, _) in zip(axes, panels, strict=True):
        plot.scatter(places, labels[projection.rows], metric=metric, legend=not named, ax=ax)
        ax.set_title(title, loc="left", parse_math=False)
        if metric != "haversine":
            ax.set_axis_off()
    if named:
        figure.draw_without_rendering()  # the axes take their final sizes
        for ax, (_, labels, names) in zip(axes, panels, strict=True):
            _write_names(ax, places, labels[projection.rows], names)
    return _png(figure)


def _names(description: Description, n_terms: int) -> dict[Any, str]:
    """Return the number and first terms of the largest clusters, if the font can draw the terms."""
    drawable = {*map(chr, get_font(findfont(FontProperties())).get_charmap())}
    return {
        found.label: f"{found.label} "
        + ", ".join([term for term in found.terms if drawable.issuperset(term)][:n_terms])
        for found in description.clusters(_MOST_NAMED)
    }


def _write_names(ax: Axes, places: np.ndarray, labels: np.ndarray, names: dict[Any, str]) -> None:
    """Write each name on its group, unless it would cover that of a larger one."""
    style: dict[str, Any] = {"size": 8.5, "ha": "center", "va": "center", "parse_math": False}
    backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    style |= {"bbox": backing, "in_layout": False}
    taken: list[Bbox] = []
    for label, name in names.items():
        if not len(own := places[labels == label]):
            continue
        center = own[abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        shown = one_line(name, _LONGEST_NAME)
        text = ax.annotate(shown, center, (0, 0), textcoords="offset points", **style)
        for rise in (0, 11, -11):
            text.set_position((0, rise))
            if not (box := text.get_window_extent().padded(1)).count_overlaps(taken):
                taken.append(box)
                break
        else:
            text.remove()


def tuning(view: View) -> bytes:
    """Draw the k-distance curve and the elbow."""
    figure, (left, right) = _panels(2)
    for run in view.runs:
        if isinstance(run.advice, EpsSuggestion):
            plot.k_distance(run.advice, ax=left)
        elif isinstance(run.advice, KChoice):
            plot.elbow(run.advice, ax=right)
    if view.metric == "haversine":
        left.set_ylabel(f"{left.get_ylabel()}, in radians")
    return _png(figure)


def _panels(count: int) -> tuple[Figure, list[Any]]:
    """Return a figure with `count` axes, two to a row.

    It is made outside pyplot, so it needs no window system and leaves the caller's figures alone.
    """
    across, down = min(count, 2), -(-count // 2)
    scale = 1.6 if count == 1 else 1
    size = scale * across * _PANEL_INCHES[0], scale * down * _PANEL_INCHES[1]
    figure = Figure(size, _DOTS_PER_INCH, layout="constrained")
    FigureCanvasAgg(figure)  # whose one renderer measures every name
    return figure, [figure.add_subplot(down, across, i + 1) for i in range(count)]


def _png(figure: Figure) -> bytes:
    """Return the figure as a PNG with a palette, which makes it a third of the size."""
    drawn, packed = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", pil_kwargs={"compress_level": 0})
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(packed, "png")
    return packed.getvalue()
