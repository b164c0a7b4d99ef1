"""Points whose true distances a primitive computes as it goes, and the state of merging them."""

from collections.abc import Callable
from enum import IntEnum
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend import norms

NOBODY = 2**31 - 1
"""The slot that goes with an infinite cost, and loses every tie."""

TOLERANCE = 1e-7
"""The relative error allowed in a reduced distance that is reported and decides nothing."""

TakeTile = Callable[[slice, slice, Any], None]
"""Receives rows, columns and their float64 lengths, perhaps on several threads at once."""


class Form(IntEnum):
    """How a reduced distance becomes a length. `kernels/pairs.cuh` has the same numbers.

    It is the length already, or its p-th power, or twice the length, or the squared chord of an arc
    on the unit sphere. `GIVEN` lengths are read from a matrix.
    """

    REDUCED = 0
    ROOT = 1
    HALF = 2
    ARC = 3
    GIVEN = 4


def lengths_of(xp: ModuleType, reduced: Any, p: float, form: Form, out: Any = None) -> Any:
    """Return reduced distances as lengths. The result may be `out`, or `reduced` itself."""
    if form == Form.HALF:
        return xp.minimum(xp.divide(reduced, 2, out=out), 2.0, out=out)
    if form == Form.ARC:
        return 2 * xp.arcsin(xp.minimum(xp.sqrt(reduced) / 2, 1.0))
    if form != Form.ROOT:
        return reduced
    # A GPU rounds a square root as the host does, but not a power of one half.
    return xp.sqrt(reduced, out=out) if p == 2 else norms.root(reduced, p)


class Pairs(NamedTuple):
    """Points by position. `rows` holds, as int32, the row that each position stands for.

    `values` is float64: the points' coordinates with shape (column, position), or for
    `Form.GIVEN` a symmetric matrix of lengths with a zero diagonal, indexed by row.
    """

    values: Any
    rows: Any
    p: float
    form: int

    def take(self, positions: Any) -> "Pairs":
        """Return the points at these positions."""
        values = self.values if self.form == Form.GIVEN else self.values.take(positions, axis=1)
        return self._replace(values=values, rows=self.rows[positions])


def as_pairs(xp: ModuleType, points: Any, p: float, form: Form) -> Pairs:
    """Return a copy of these rows of coordinates, or their given matrix itself, as `Pairs`."""
    values = points if form == Form.GIVEN else points.T.astype(np.float64, order="C")
    return Pairs(values, xp.arange(len(points), dtype=np.int32), p, form)


class Spans(NamedTuple):
    """Each point's lengths to the others of its group: sum (in their order), least and greatest."""

    totals: Any
    least: Any
    greatest: Any


class Method(IntEnum):
    """The cost of joining two clusters. `kernels/merge_rounds.cu` has the same numbers.

    From WARD on, costs are squared lengths. From CENTROID on, a merge can make others cheaper, so
    a round merges only the cheapest pair. Otherwise it merges all mutually cheapest ones.
    """

    COMPLETE = 0
    AVERAGE = 1
    WEIGHTED = 2
    WARD = 3
    CENTROID = 4
    MEDIAN = 5


class Merging(NamedTuple):
    """m clusters in slots. A merged cluster takes the lower of its two slots."""

    sizes: Any
    """float64 (m,), 0 for an empty slot."""
    costs: Any
    """float64 (m, 2): the cheapest partner's cost, then a bound that no other partner precedes."""
    partners: Any
    """int32 (m, 2): the slots that go with `costs`. Partners are ordered by (cost, slot)."""
    latest: Any
    """int32 (m,): the last merge that a slot took part in, or -1."""
    merged: Any
    """int32 (m, 3), for each merge: the lower slot, the higher, and its round's first merge."""
    records: Any
    """float64 (m, 3), for each merge: its cost, and the sizes of the lower and higher slot."""
    stale: Any
    """int32 (m,): the slots whose cheapest partner is unknown, and needed in the next round."""
    counts: Any
    """int32 (3,): the merges before the last round, all merges, and the entries of `stale`."""
    squares: Any
    """float64 (m, m) or (0, 0), on the host: room for the CPU to keep the centroids' distances."""


class Partners(NamedTuple):
    """For each query its cheapest clusters so far, ordered by (cost, slot): two (q, k) arrays."""

    slots: Any
    costs: Any
