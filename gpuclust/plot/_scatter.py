"""Rows in the plane, coloured by cluster or class."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.lines import Line2D
from scipy.ndimage import maximum_filter

from gpuclust.inputs.arrays import column_names, read_matrix
from gpuclust.inputs.parameters import InputError, check_choice
from gpuclust.inputs.sparse import is_sparse
from gpuclust.plot._style import GREY, Groups, axes, numbers, read_groups
from gpuclust.reduction import METHODS, Reduction, host_rows

_MOST_MARKERS = 20_000
_MOST_LAID_OUT = 20_000
_MOST_NAMED = 20
_PIXELS = 500
_SHADES = 64
_AXIS_NAMES = {"pca": "principal component", "umap": "UMAP", "tsne": "t-SNE"}


def scatter(
    X: Any,
    labels: Any = None,
    *,
    values: Any = None,
    method: str | None = None,
    metric: str = "euclidean",
    legend: bool = True,
    random_state: Any = 0,
    device: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows in two dimensions, coloured by `labels` of any kind.

    Beyond 20,000 rows the picture is an image of all of them: each pixel takes the colour of its
    commonest label, noise only if it has no other, and is darker the more rows it holds.

    Parameters
    ----------
    values : array of shape (n_samples,), default=None
        Numbers to colour by in place of `labels`, on a scale from their 1st to their 99th
        percentile. NaN is grey.
    method : {"pca", "umap", "tsne"}, default=None
        None draws two columns as they are, and takes "pca" for more. "tsne" lays out
        20,000 rows and places the rest by their neighbours. To draw one layout twice, pass the
        result of `gpuclust.reduction.Reduction` as `X`.
    metric : str, default="euclidean"
        For the reduction. With "haversine", latitude and longitude in radians become a map.
    legend : bool, default=True
        Names the 20 largest groups.
    """
    if labels is not None and values is not None:
        raise InputError("labels and values both set the colours. Pass one of them.")
    points, names = in_the_plane(X, method, metric, random_state, device)
    n = len(points)
    if values is None:
        groups = read_groups(np.zeros(n) if labels is None else labels, "labels", n)
    else:
        groups, scale = _shades(numbers(values, "values"), n)
    ax = axes(ax, *names)
    if len(points) <= _MOST_MARKERS:
        _draw_markers(ax, points, groups)
    else:
        _draw_image(ax, points, groups)
    if legend and labels is not None:
        _name_groups(ax, points, groups)
    if legend and values is not None:
        ax.figure.colorbar(scale, ax=ax, shrink=0.6)
    return ax


def _shades(values: np.ndarray, n: int) -> tuple[Groups, ScalarMappable]:
    """Make a group of each step of a colour scale, and a last one of the missing values."""
    if values.shape != (n,):
        raise InputError(f"values must have the shape ({n},), got {values.shape}.")
    known = np.isfinite(values)
    low, high = np.quantile(values[known], [0.01, 0.99]) if known.any() else (0, 1)
    scale = ScalarMappable(Normalize(low, high), "viridis")
    steps = np.linspace(low, high, _SHADES + 1)
    codes = np.where(known, np.digitize(values, steps[1:-1]), _SHADES)
    colors = np.vstack([scale.to_rgba(steps[1:])[:, :3], to_rgb(GREY)])
    sizes = np.bincount(codes, minlength=_SHADES + 1)
    return Groups(codes, [], sizes, colors, np.arange(_SHADES + 1) == _SHADES), scale


def in_the_plane(
    X: Any, method: str | None, metric: str, random_state: Any, device: str
) -> tuple[np.ndarray, tuple[str, str]]:
    if method is None and not is_sparse(X) and read_matrix(X).shape[1] <= 2:
        points = host_rows(X).astype(np.float64, copy=False)
        if metric == "haversine":
            return np.degrees(points[:, ::-1]), ("longitude", "latitude")
        if points.shape[1] == 1:
            return np.column_stack([points, np.arange(len(points))]), ("value", "row")
        first, second = (str(name).replace("$", r"\$") for name in column_names(X) or ["", ""])
        return points, (first, second)
    method = check_choice("method", method or "pca", METHODS)
    most = _MOST_LAID_OUT if method == "tsne" else None
    model = Reduction(
        method, metric=metric, max_rows=most, random_state=random_state, device=device
    )
    points = model.fit_transform(X).astype(np.float64)
    names = [f"{_AXIS_NAMES[method]} {axis}" for axis in (1, 2)]
    for axis, share in enumerate(getattr(model, "explained_variance_ratio_", ())):
        names[axis] += f" ({share:.1%} of variance)"
    return points, (names[0], names[1])


def _draw_markers(ax: Axes, points: np.ndarray, groups: Groups) -> None:
    # Shuffled, so that no group hides another; noise lies beneath.
    order = np.random.default_rng(0).permutation(len(points))
    order = order[np.argsort(~groups.is_noise[groups.codes[order]], kind="stable")]
    size, colors = np.clip(30_000 / len(points), 2.5, 25), groups.colors[groups.codes[order]]
    x, y = points[order].T
    ax.scatter(x, y, s=size, c=colors, linewidths=0, rasterized=len(points) > 2000)


def _draw_image(ax: Axes, points: np.ndarray, groups: Groups) -> None:
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    span = np.where(span > 0, span, 1.0)
    low, span = low - 0.02 * span, 1.04 * span
    x, y = ((points - low) / span * _PIXELS).astype(np.int64).clip(0, _PIXELS - 1).T
    n_groups = len(groups.sizes)
    pairs, counts = np.unique((y * _PIXELS + x) * n_groups + groups.codes, return_counts=True)
    pixels, codes = np.divmod(pairs, n_groups)
    # One number ranks a pixel's groups, so that the greatest names the winner.
    votes = np.where(groups.is_noise[codes], 0, counts) * n_groups + codes
    winners = np.full((_PIXELS, _PIXELS), -1)
    np.maximum.at(winners.ravel(), pixels, votes)
    # A lone pixel would vanish when the image is scaled down, so each also fills empty neighbours.
    winners = np.where(winners < 0, maximum_filter(winners, 2), winners)
    depth = np.log(np.bincount(pixels, counts, _PIXELS**2).clip(1)).reshape(winners.shape)
    opacity = 0.6 + 0.4 * np.minimum(depth / max(np.quantile(depth[winners >= 0], 0.95), 1), 1)
    image = np.dstack([groups.colors[winners % n_groups], opacity * (winners >= 0)])
    extent = low[0], low[0] + span[0], low[1], low[1] + span[1]
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation_stage="rgba")


def _name_groups(ax: Axes, points: np.ndarray, groups: Groups) -> None:
    named = groups.largest(_MOST_NAMED)
    handles = [Line2D([], [], ls="", marker="o", color=groups.colors[g]) for g in named]
    names = [f"{groups.names[g]} ({groups.sizes[g]:,})" for g in named]
    if len(named) < len(groups.sizes):
        handles.append(Line2D([], [], ls=""))
        names.append(f"and {len(groups.sizes) - len(named):,} more")
    ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    if not 9 < len(groups.sizes) <= 2 * _MOST_NAMED or max(map(len, groups.names)) > 5:
        return
    # So many colours are hard to tell apart, and short names fit on their groups.
    halo = [patheffects.withStroke(linewidth=2.5, foreground="white")]
    for group in named[~groups.is_noise[named]]:
        own = points[groups.codes == group]
        x, y = own[abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        ax.text(x, y, groups.names[group], size=8, ha="center", va="center", path_effects=halo)
