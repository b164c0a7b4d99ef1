"""Cuts space into regions of about equal counts, and finds the rows near another region."""

from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.parts import Part
from gpuclust.backend import norms


class Cut(NamedTuple):
    """A k-d tree over numbered regions. Rows go `low` if (coordinate, row) < (value, row).

    The row number splits a pile of duplicates, which would otherwise all go to one place.
    """

    axis: int
    value: float
    row: int
    low: "Cut | int"
    high: "Cut | int"

    def leaves(self, part: Part) -> np.ndarray:
        """Return each row's leaf."""
        leaves = np.empty(len(part.rows), np.int32)
        pending: list[tuple[Cut | int, np.ndarray]] = [(self, np.arange(len(leaves)))]
        while pending:
            node, places = pending.pop()
            if isinstance(node, int):
                leaves[places] = node
                continue
            values = part.points[:, node.axis].take(places)
            low = values < node.value
            ties = np.flatnonzero(values == node.value)
            low[ties] = part.rows[places[ties]] < node.row
            pending += [(node.low, places[low]), (node.high, places[~low])]
        return leaves


def cut(rows: np.ndarray, points: np.ndarray, leaves: range) -> Cut:
    """Return a tree over two or more `leaves`, from a sample with as many rows at least."""
    halves = leaves[: len(leaves) // 2], leaves[len(leaves) // 2 :]
    least, most = np.quantile(points / 2, [0.1, 0.9], axis=0, method="nearest")
    axis = int(np.argmax(most - least))
    order = np.lexsort((rows, points[:, axis]))
    sides = np.split(order, [len(order) * len(halves[0]) // len(leaves)])
    low, high = (
        cut(rows[side], points[side], half) if len(half) > 1 else half[0]
        for side, half in zip(sides, halves, strict=True)
    )
    return Cut(axis, float(points[sides[1][0], axis]), int(rows[sides[1][0]]), low, high)


def reaches(
    low: np.ndarray, high: np.ndarray, other: np.ndarray, p: float, limit: float
) -> np.ndarray:
    """Tell, coordinate by coordinate, whether the gap to the box `other` is within `limit`.

    Rounding is monotonic, so no term of a distance across the gap comes out smaller. The slack is
    for fractional powers, which devices round differently.
    """
    with np.errstate(over="ignore"):
        gaps = np.maximum(np.maximum(other[0] - high, low - other[1]), 0.0)
        return norms.power(gaps, p) <= limit * (1 + 1e-9)


def near(
    points: np.ndarray, own: np.ndarray, other: np.ndarray, p: float, limit: float
) -> np.ndarray:
    """Return a mask with every point, in the box `own`, that may be within `limit` of `other`."""
    inside = reaches(own[0], own[0], other, p, limit) & reaches(own[1], own[1], other, p, limit)
    mask = np.ones(len(points), bool)
    for axis in np.flatnonzero(~inside):
        values = points[:, axis][mask].astype(np.float64)
        mask[mask] = reaches(values, values, other[:, axis], p, limit)
    return mask
