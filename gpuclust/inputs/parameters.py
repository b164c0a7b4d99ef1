"""Estimators' parameters and checks of scalar arguments. Errors name the argument and its value."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, SupportsInt, TypeVar, dataclass_transform

import numpy as np

_Class = TypeVar("_Class", bound=type)


class InputError(ValueError, TypeError):
    """An argument of the wrong type or value. As with scikit-learn's, either base catches it."""


class RowError(InputError):
    """An error in one `row`, counted from 0. "{row}" in the `template` says which."""

    def __init__(self, template: str, row: SupportsInt) -> None:
        self.template, self.row = template, int(row)
        super().__init__(template.replace("{row}", f"{self.row} (counting from 0)"))

    def shifted(self, start: int) -> "RowError":
        """Return the error of a block as that of the whole, in which the block has this `start`."""
        return RowError(self.template, start + self.row)

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return RowError, (self.template, self.row)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def stores_parameters(cls: _Class) -> _Class:
    """Give an estimator the `__init__` of a dataclass with its fields, and nothing else of one."""
    dataclass(cls, eq=False, repr=False, match_args=False)
    # Dask rebuilds a dataclass from its fields, which would lose what `fit` has learnt.
    delattr(cls, "__dataclass_fields__")
    return cls


def check_integer(name: str, value: Any, minimum: int) -> int:
    """Return `value`, a whole number of at least `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def check_real(name: str, value: Any, *, zero: bool = False, infinite: bool = False) -> float:
    """Return `value`, a positive finite number, or zero or infinity where those are allowed."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not (0 < number < math.inf or (zero and number == 0) or (infinite and number == math.inf)):
        kind = "a number" if infinite else "a finite number"
        bound = "of at least 0" if zero else "above 0"
        raise InputError(f"{name} must be {kind} {bound}, got {value!r}.")
    return number


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return `value`, True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_enough_rows(n_samples: int, n_clusters: int) -> None:
    """Refuse more clusters than rows."""
    if n_samples < n_clusters:
        raise InputError(
            f"n_samples={n_samples} should be >= n_clusters={n_clusters}. Ask for fewer clusters."
        )


def check_width(name: str, matrix: Any, width: int, other: str) -> None:
    """Refuse a matrix that lacks the `width` to be compared with the `other`."""
    if matrix.shape[1] != width:
        raise InputError(
            f"{name} has {matrix.shape[1]} columns, but needs {width} to be compared with {other}."
        )


def check_search_hints(algorithm: Any, leaf_size: Any) -> None:
    """Check scikit-learn's hints for a search, which change nothing here."""
    check_choice("algorithm", algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
    check_integer("leaf_size", leaf_size, 1)
