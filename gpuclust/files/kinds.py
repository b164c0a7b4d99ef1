"""Tells from a sample of its cells what a column holds, and which cells mean yes, no or a gap."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from gpuclust.files.table import Kind

MOST_CATEGORIES = 50
"""Rarer categories than these share one coordinate."""

_YES = "yes y true t ja oui sí si sì sim wahr vrai verdadero vero waar 1"
_NO = "no n false f nein nee non não falsch faux falso onwaar 0"
FLAGS = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
"""The value of each `category_key` that is a flag."""

# "NA" and "None" also name a region or a plan, so among categories they are no gaps.
_NO_CATEGORY = re.compile(r"[\s.?_\u2010-\u2015\u2212-]*|#?n/a|#nv|null|nan|<na>|\\n")
_NO_NUMBER = re.compile(r"[\W_]*(n[/.]? ?[ad]|nan|null|none|nil|missing)?[\W_]*", re.IGNORECASE)
CURRENCIES = (
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|RMB|HKD|SGD|INR|KRW|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF"
    r"|RON|TRY|RUB|AED|kr\.?|Rs\.?|Fr\.|zł|Kč|Ft|lei|TL|円|元"
)
_SIGNS = "$¢£¤¥฿\u20a0-\u20c0\uffe5"
UNIT = rf"%|(?:US|[ACRS]|AU|CA|HK|MX|NT|NZ)?[{_SIGNS}]|{CURRENCIES}"
"""The sign of a currency or a percentage, for Python and for DuckDB."""
# Digits with any separators or symbols, as in 1,5 or $1 200 or 12%, but not dates or times. Such a
# column is meant as numbers, so it must be refused by cell rather than left out as text.
_NUMBER_LIKE = re.compile(rf"\W*(({UNIT})\W*)?\d[\d.,;'\u2019\s]*([eE][-+]?\d+)?(\W*({UNIT}))?\W*")
_DATE_LIKE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2(\d\d?|\d{4})"
    r"|(\w+, )?(\d\d?\.?[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d\d?,? )\d\d(\d\d)?)([T, ]+\d\d?:.*)?"
)


class Survey(NamedTuple):
    """What a column holds, and for numbers the commonest sign of a unit among them."""

    kind: Kind
    unit: str = ""


def survey(counts: Mapping[str, int]) -> Survey:
    """Judge a column by how often each cell occurs in a sample."""
    filled = Counter[str]()
    for cell, count in counts.items():
        if not is_no_number(cell):
            filled[cell.strip()] += count
    if not filled:
        return Survey("empty")
    dates = sum(count for cell, count in filled.items() if _DATE_LIKE.fullmatch(cell))
    if 2 * dates > filled.total():
        return Survey("date")
    numbers = [cell for cell in filled if _NUMBER_LIKE.fullmatch(cell)]
    # One word among several numbers, such as "unknown", stands for a missing value.
    one_word = len(filled) == len(numbers) + 1 and len(numbers) > 2
    if one_word or 2 * sum(filled[cell] for cell in numbers) >= filled.total():
        units = Counter(unit for cell in numbers for unit in re.findall(UNIT, cell))
        return Survey("number", max(sorted(units), key=units.__getitem__, default=""))
    keys = set(map(category_key, filled))
    if keys <= FLAGS.keys():
        return Survey("flag")
    repeats = len(keys) <= min(MOST_CATEGORIES, filled.total() / 2)
    return Survey("category" if repeats else "text")


def is_no_number(cell: str) -> bool:
    """Tell whether a cell is empty or a mark such as "-" or "n/a"."""
    return bool(_NO_NUMBER.fullmatch(cell))


def category_key(cell: str) -> str:
    """Return what all spellings of a category share, or "" for a gap.

    Letter case, spacing and a full stop do not count, nor how a whole number is written.
    """
    key = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")
    if whole := re.fullmatch(r"0*(\d+)([.,]0)?", key):
        return whole[1]
    return "" if _NO_CATEGORY.fullmatch(key) else key
