"""Axes, colours and names that all pictures share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from gpuclust.inputs.arrays import read_array, to_host
from gpuclust.inputs.incomplete import INFINITE, MISSING, NOISE
from gpuclust.metrics._labels import named_labels

LINE, ACCENT, MUTED, GREY = "tab:blue", "tab:red", "0.4", "0.75"
MOST_DRAWN = 2000
"""More points than this along an axis would share pixels."""
_NOISE_NAMES = {NOISE: "noise", INFINITE: "infinite", MISSING: "missing"}
_LONGEST_NAME = 24
_PAIRS = np.delete(colormaps["tab20"](np.arange(20))[:, :3].reshape(10, 2, 3), 7, axis=0)  # no grey
_PALETTE = np.concatenate([_PAIRS[:, 0], 0.6 * _PAIRS[:, 0], _PAIRS[:, 1]])


class Groups(NamedTuple):
    """Each row's group, and each group's name, size, colour and whether it is noise."""

    codes: np.ndarray
    names: list[str]
    sizes: np.ndarray
    colors: np.ndarray
    is_noise: np.ndarray

    def largest(self, count: int) -> np.ndarray:
        """Return the `count` largest groups, in their own order."""
        return np.sort(np.argsort(-self.sizes, kind="stable")[:count])


def read_groups(labels: Any, name: str, length: int | None = None) -> Groups:
    """Read labels of any kind. Colours go by size, so the largest groups never share one."""
    values = named_labels(labels, name, length)
    distinct, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    is_noise = np.array([value in _NOISE_NAMES for value in distinct.tolist()], bool)
    ranks = np.argsort(np.where(is_noise, 0, -sizes), kind="stable").argsort()
    colors = np.where(is_noise[:, None], to_rgb(GREY), _PALETTE[ranks % len(_PALETTE)])
    names = [_NOISE_NAMES.get(value) or _name(value) for value in distinct.tolist()]
    return Groups(codes, names, sizes, colors, is_noise)


def _name(value: Any) -> str:
    """Shorten a label, and keep Matplotlib from reading dollar signs as mathematics."""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
    return text.replace("$", r"\$")


def numbers(values: Any, name: str) -> np.ndarray:
    """Return an array from any device as float64 on the host."""
    return to_host(read_array(values, name)).astype(np.float64, copy=False)


def axes(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    """Return `ax`, or the axes of a new figure, labelled."""
    if ax is None:
        from matplotlib import pyplot  # choosing a window system is slow, and seldom needed

        ax = pyplot.subplots(figsize=(7, 4.5), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def thinned(n: int, most: int = MOST_DRAWN) -> np.ndarray:
    """Return evenly spread positions below `n`, with both ends."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(np.int64)


def heat_map(
    ax: Axes,
    values: np.ndarray,
    texts: Sequence[Sequence[str]],
    names: tuple[Sequence[str], Sequence[str]],
    label: str,
    most: float | None = None,
) -> None:
    """Draw a table with `names` for its rows and columns. Texts are left out if they cannot fit."""
    shades = colormaps["Blues"].with_extremes(bad="0.93")
    least = np.nanmin(values, initial=0)
    most = most or max(np.nanmax(values, initial=0), least + 1e-9)
    image = ax.imshow(values, cmap=shades, vmin=least, vmax=most, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=label)
    slanted = len(names[1]) * max(map(len, names[1])) > 55
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_yticks(range(len(names[0])), names[0], fontsize=8)
    ax.set_xticks(range(len(names[1])), names[1], fontsize=8, **(slant if slanted else {}))
    ax.spines[:].set_visible(False)
    lines = [text.split("\n") for row in texts for text in row]
    width, height = 0.8 * 72 * np.array(ax.bbox.size) / ax.figure.dpi / values.shape[::-1]
    longest = max(len(line) for cell in lines for line in cell)
    size = min(9, width / (0.6 * max(longest, 1)), height / (1.1 * max(map(len, lines))))
    if size >= 4.5:
        for (row, column), value in np.ndenumerate(values):
            color = "white" if value > least + 0.6 * (most - least) else "black"
            ax.text(column, row, texts[row][column], ha="center", va="center", size=size, c=color)
