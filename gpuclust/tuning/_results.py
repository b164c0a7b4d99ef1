"""What the results share: a verdict, plain data, and a printed table."""

import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from gpuclust.metrics._report import plain_data

_WIDTH = 96


class UnreliableSuggestionWarning(UserWarning):
    """A suggestion that the data does not support was converted to a number."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Advice:
    """A recommendation. `diagnosis` says why not to trust it, and `notes` what else to know."""

    diagnosis: str
    notes: list[str]
    metric: str
    device: str

    @property
    def reliable(self) -> bool:
        """Whether the data supports the recommendation."""
        return not self.diagnosis

    def to_dict(self) -> dict[str, Any]:
        """Return the fields without arrays, as data that JSON can hold: None stands for NaN."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"reliable": self.reliable} | plain_data(values)

    def _warn_if_unreliable(self) -> None:
        if self.diagnosis:
            warnings.warn(self.diagnosis, UnreliableSuggestionWarning, stacklevel=3)

    def _text(self, choice: str, rows: Sequence[Any], best: Any) -> str:
        verdict = f"Suggested: {choice}"
        if self.diagnosis:
            verdict = f"{self.diagnosis}\nLeast bad: {choice}"
        table = _table([plain_data(row) for row in rows], [row is best for row in rows])
        notes = [_wrapped(f"Note: {note}") for note in self.notes]
        return "\n\n".join([_wrapped(verdict), table, *notes])


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, _WIDTH) for line in text.splitlines())


def _table(rows: list[dict[str, Any]], marked: list[bool]) -> str:
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    cells = [names, *([_cell(name, row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        " *"[mark] + "".join(cell.rjust(w + 2) for cell, w in zip(line, widths, strict=True))[1:]
        for line, mark in zip(cells, [False, *marked], strict=True)
    )


def _cell(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if name.endswith("_share"):
        return f"{value:.1%}"
    return f"{value:.6g}" if name in ("eps", "low", "high", "sse", "bic") else f"{value:.3f}"
