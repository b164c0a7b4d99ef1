"""How a table writes its numbers: the decimal mark, and the marks between groups of digits.

1.5, 0.125 and 1,234.5 prove that the point is the decimal mark. 1.234 and 1,234 prove nothing, so
they are read by the other cells of their column and their table, or refused.
"""

from collections.abc import Sequence
from typing import NamedTuple

import duckdb

# Digits with any separators or symbols, as in 1,5 or $1 200 or 12%, but not dates or times. Such a
# column is meant as numbers, so it must be refused by cell rather than left out as text.
NUMBER_LIKE = r"[^\pL\d]*\d[\d.,;'\pZ]*([eE][-+]?\d+)?[^\pL\d]*"
DOTTED_DATE = r"\s*\d+\.\d\d?\.\d+\s*"
NO_VALUE = r"(?i)[\s\pZ\pP\x{2212}]*(n[/.]? ?[ad]|nan|null|none|nil|missing)?[\s\pZ\pP]*"
REMEDY = "Say which is the decimal mark with --decimal . or --decimal ','."

_OTHER = {".": ",", ",": "."}
_SPACES = " '\u2019"  # which group digits beside either decimal mark
_TYPESET, _TYPED = "\u2212\u00a0\u202f\u2009", "-   "
_SAMPLE_ROWS = 200


class _Evidence(NamedTuple):
    """The decimal marks that a column's cells prove, and those found in cells such as 1.234."""

    proven: frozenset[str] = frozenset()
    doubtful: frozenset[str] = frozenset()
    some_end_in_zero: bool = False
    all_end_in_zero: bool = False
    has_integers: bool = False


class Notation:
    """The way to read the numbers in these text `columns` of the table `cells`, from row `first`.

    `decimal` is the mark of --decimal, and `delimiter` that of a CSV file. With `has_floats`, some
    cells were stored as numbers, so that their points say nothing about the cells stored as text.
    """

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        columns: Sequence[int],
        first: int,
        decimal: str | None,
        delimiter: str | None = None,
        has_floats: bool = False,
    ) -> None:
        self._given, self._delimiter, self._has_floats = decimal is not None, delimiter, has_floats
        self._evidence = {} if self._given else _gather(connection, columns, first)
        self._proven = {mark for each in self._evidence.values() for mark in each.proven}
        self._proven |= {"."} if has_floats else set()
        self.decimal = decimal or ("," if self._proven == {","} else ".")

    def number(self, text: str, column: int, bare: bool = False) -> str:
        """Return SQL for the `text` of a column's cells as floats, or NULL.

        With `bare`, which is several times faster, grouped and typeset numbers give NULL too.
        """
        if self.decimal == ",":
            text = f"translate({text}, ',.', '.,')"
        if bare:
            return f"TRY_CAST({text} AS DOUBLE)"
        marks = _SPACES + "," * self._groups(column)
        plain = _plain(text)
        grouped = _literal(rf"[-+]?{_grouped(marks)}(\.\d*)?")
        digits = f"translate({plain}, {_literal(marks)}, '')"
        rest = f"CASE WHEN regexp_full_match({plain}, {grouped}) THEN {digits} ELSE {plain} END"
        return f"TRY_CAST({rest} AS DOUBLE)"

    def doubtful_cells(self, column: int) -> str | None:
        """Return SQL that finds a column's cells with two readings, unless one is far likelier."""
        own = self._evidence.get(column, _Evidence())
        if self.decimal not in own.doubtful - own.proven:
            return None
        # No way to print fractions gives both 950 and 1.200. Semicolons go with decimal commas.
        inconsistent = own.has_integers and own.some_end_in_zero
        suspicious = self._delimiter == ";" or own.all_end_in_zero
        if inconsistent or (suspicious and self.decimal not in self._proven):
            return f"regexp_full_match({_plain(f'c{column}')}, '{_doubtful(self.decimal)}')"
        return None

    def note(self, column: int) -> str | None:
        """Say how the marks in a column of numbers were read, if the user might mean otherwise."""
        own, other = self._evidence.get(column, _Evidence()), _OTHER[self.decimal]
        if other in own.doubtful and self.decimal not in own.proven:
            return f"Numbers such as 1{other}200 are read as 1200. --decimal '{other}' reads 1.2."
        if self.decimal == "," and not self._given:
            return "Commas are read as decimal marks. --decimal . turns that off."
        if own.doubtful and not self._proven:
            return "Numbers such as 1.234 are read as fractions. --decimal ',' reads 1234."
        return None

    def _groups(self, column: int) -> bool:
        """Tell whether the mark that is not the decimal one groups digits in a column."""
        own = self._evidence.get(column, _Evidence())
        if self._given or (self._has_floats and "," in own.doubtful):
            return self._given
        if own.proven:
            return own.proven == {self.decimal}
        # Without integers such as 950 beside it, 52.123 may just come from another source.
        usual = own.has_integers or self._delimiter == _OTHER[self.decimal]
        return usual and self._proven == {self.decimal}


def _gather(
    connection: duckdb.DuckDBPyConnection, columns: Sequence[int], first: int
) -> dict[int, _Evidence]:
    """Read the top of every column, and the whole of those that have proved nothing by then."""
    rows = f"FROM cells WHERE rowid >= {first}"
    found = _evidence(connection, columns, f"{rows} AND rowid < {_SAMPLE_ROWS}")
    found = {i: each for i, each in found.items() if each.proven}
    found |= _evidence(connection, [i for i in columns if i not in found], rows)
    for i, each in found.items():
        if each.doubtful and not each.proven:
            integers = rf"{rows} AND regexp_full_match({_plain(f'c{i}')}, '[-+]?\d+')"
            ((exist,),) = connection.execute(f"SELECT EXISTS ({integers})").fetchall()
            found[i] = each._replace(has_integers=exist)
    return found


def _evidence(
    connection: duckdb.DuckDBPyConnection, columns: Sequence[int], rows: str
) -> dict[int, _Evidence]:
    if not columns:
        return {}
    names = ", ".join(f"c{i}" for i in columns)
    cells = (
        f"SELECT name, {_plain('text')} AS cell "
        f"FROM (SELECT {names} {rows}) UNPIVOT (text FOR name IN ({names})) "
        "WHERE CASE WHEN contains(text, '.') OR contains(text, ',') "
        r"THEN regexp_matches(text, '^[^\pL]*\d[^\pL]*([eE].{1,5})?$') END"
    )
    tests = [
        f"regexp_full_match(cell, {_literal(_with_decimal(mark))}) "
        f"AND NOT regexp_full_match(cell, '{_doubtful(mark)}')"
        for mark in ".,"
    ]
    tests += [f"regexp_full_match(cell, '{_doubtful(mark)}')" for mark in ".,"]
    tests += [f"regexp_full_match(cell, '{_doubtful('.,', last)}')" for last in ("0", "[1-9]")]
    select = ", ".join(f"bool_or({test})" for test in tests)
    found = connection.execute(f"SELECT name, {select} FROM ({cells}) GROUP BY name").fetchall()
    return {
        int(name[1:]): _Evidence(
            frozenset("." * point + "," * comma),
            frozenset("." * maybe_point + "," * maybe_comma),
            zero,
            zero and not other_digit,
        )
        for name, point, comma, maybe_point, maybe_comma, zero, other_digit in found
    }


def _grouped(marks: str) -> str:
    """Match 1,234,567 and, as India groups it, 12,34,567."""
    return rf"[1-9]\d{{0,2}}(([{marks}]\d{{3}})*|([{marks}]\d\d)+)[{marks}]\d{{3}}"


def _doubtful(marks: str, last: str = r"\d") -> str:
    return rf"[-+]?[1-9]\d{{0,2}}[{marks}]\d\d{last}"


def _with_decimal(mark: str) -> str:
    """Match a number whose decimal mark can be `mark` and, unless it is `_doubtful`, no other."""
    other = _OTHER[mark]
    fraction = rf"(\d*|{_grouped(_SPACES + other)})[{mark}]\d+([eE][-+]?\d+)?"
    return rf"[-+]?({fraction}|[1-9]\d{{0,2}}([{other}]\d{{3}})+[{other}]\d{{3}})"


def _plain(text: str) -> str:
    return f"trim(translate({text}, '{_TYPESET}', '{_TYPED}'), E' \\t')"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
