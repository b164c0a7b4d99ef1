"""A column in the user's own units."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Variable(NamedTuple):
    """A "number", "flag", "date" (days since 1970), "category" (codes) or "matrix"."""

    name: str
    kind: str
    values: Any
    unit: str = ""
    levels: Sequence[str] = ()
