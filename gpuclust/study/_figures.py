"""The pictures of a report."""

import io
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy import sparse

from gpuclust import plot
from gpuclust.reduction import Reduction
from gpuclust.study._findings import Findings, Run, View
from gpuclust.tuning import EpsSuggestion, KChoice

_PANEL_INCHES, _DOTS_PER_INCH = (6.2, 4.2), 110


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


def maps(study: Findings, projection: Projection, runs: list[Run]) -> bytes:
    """Draw the rows by the clusters of each run, and by class."""
    panels = [(f"{run.method} on {run.representation}", run.labels) for run in runs]
    panels += [] if study.truth is None else [("Known classes", study.truth)]
    figure, axes = _panels(len(panels))
    for ax, (title, labels) in zip(axes, panels, strict=True):
        plot.scatter(projection.places, labels[projection.rows], metric=projection.metric, ax=ax)
        ax.set_title(title, loc="left", parse_math=False)
        if projection.metric != "haversine":
            ax.set_axis_off()
    return _png(figure)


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
    return figure, [figure.add_subplot(down, across, i + 1) for i in range(count)]


def _png(figure: Figure) -> bytes:
    """Return the figure as a PNG with a palette, which makes it a third of the size."""
    drawn, packed = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", pil_kwargs={"compress_level": 0})
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(packed, "png")
    return packed.getvalue()
