"""Calls a primitive on a tuned back end and on the reference, and requires the same outcome.

`both.family.primitive(...)` takes host arrays. It returns the reference's result, and leaves in the
arguments what the reference wrote there. The outcome is the result and all the arguments after the
call, so a primitive that writes to its input fails too. Two further keywords relax the comparison:

rtol
    A relative tolerance for floats. Without it, values, shapes and dtypes must all be equal.
view
    A function of the result and the arguments, on the host, that returns the part of them that the
    interface promises: the rows in ascending order, say, where it allows any order.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.backend.reference.backend import ReferenceBackend
from gpuclust.backend.sparse.rows import ARRAYS, SparseRows

_DATA = np.ndarray | SparseRows | tuple | list | int | float | Iterator | None


class OnHost(NamedTuple):
    """An argument that stays on the host for every back end."""

    value: Any


class Both:
    """An object of the tuned back end, such as an index or the back end itself, and its twin."""

    def __init__(self, backend, tuned, reference):
        self.backend, self.tuned, self.reference = backend, tuned, reference

    def __getattr__(self, name):
        return Both(self.backend, getattr(self.tuned, name), getattr(self.reference, name))

    def __call__(self, *arguments, rtol=0.0, view=lambda *outcome: outcome):
        ours, theirs = self._for_tuned(arguments), _for_reference(arguments)
        found, expected = self.tuned(*ours), self.reference(*theirs)
        if not isinstance(expected, _DATA):
            return Both(self.backend, found, expected)
        expected = list(expected) if isinstance(expected, Iterator) else expected
        outcomes = self._on_host((found, *ours)), self._on_host((expected, *theirs))
        assert_same(*(view(*outcome) for outcome in outcomes), rtol)
        return expected

    def hold(self, value):
        """Give each side its own copy of a state that lasts for several calls."""
        return Both(self.backend, self._for_tuned(value), _for_reference(value))

    def _for_tuned(self, value):
        if isinstance(value, Both | OnHost):
            return value.tuned if isinstance(value, Both) else value.value
        if isinstance(value, np.ndarray):
            return self.backend.asarray(value.copy())
        return _each(self._for_tuned, value, self.backend.xp)

    def _on_host(self, value):
        if isinstance(value, np.ndarray | self.backend.xp.ndarray):
            return value if isinstance(value, np.ndarray) else self.backend.to_host(value)
        if hasattr(value, "name") and not isinstance(value, int):
            return None  # an index, whose contents are the back end's own affair
        if isinstance(value, Iterator):
            return [self._on_host(item) for item in value]
        return _each(self._on_host, value, np)


def with_reference(backend):
    """Pair a back end with the reference."""
    return Both(backend, backend, ReferenceBackend())


def _for_reference(value):
    if isinstance(value, Both | OnHost):
        return value.reference if isinstance(value, Both) else value.value
    return _each(_for_reference, value, np)


def _each(convert, value, xp):
    """Convert the members of a tuple, or the arrays of sparse rows."""
    if isinstance(value, SparseRows):
        return value.but(xp=xp, **{name: convert(getattr(value, name)) for name in ARRAYS})
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(convert, value))
    return value


def assert_same(found, expected, rtol=0.0):
    """Compare numbers and arrays, however they are nested."""
    if isinstance(expected, SparseRows):
        fields = (*ARRAYS, "width", "angular")
        found, expected = ([getattr(rows, name) for name in fields] for rows in (found, expected))
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, rtol)
    elif isinstance(expected, np.ndarray | np.number | int | float):
        compare = partial(assert_allclose, rtol=rtol) if rtol else assert_array_equal
        compare(found, expected, strict=isinstance(expected, np.ndarray))
    elif expected is None:
        assert found is None
