"""The words of a text in any script, by the Unicode properties of the library `regex`.

Saved models depend on these rules: a change needs a new version of the model format.
"""

import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator

import regex

PLAIN_WORD = re.compile(r"\w+")
"""A word of an ASCII text. In other texts it would cut a word at each combining mark."""

_IDEOGRAPH = r"\p{Han}\p{Ideographic}"
# Line_Break=SA is Thai, Lao, Khmer, Burmese and their relatives.
_UNSPACED = rf"[\w&&[{_IDEOGRAPH}\p{{scx=Hiragana}}\p{{scx=Katakana}}\p{{Line_Break=SA}}]--\p{{M}}]"
_SPACED = rf"[\w--{_UNSPACED}]"
_WORD = regex.compile(rf"(?V1)((?:{_UNSPACED}\p{{M}}*)+)|([{_SPACED}--\p{{M}}]{_SPACED}*)")
# Not \X, whose rules for Khmer and Burmese differ between versions of Unicode.
_CHARACTER = regex.compile(r"\P{M}\p{M}*")
_MEANINGFUL_ALONE = regex.compile(rf"[{_IDEOGRAPH}\p{{Hangul}}]")
# The zero-width space is kept, because it separates words.
_INVISIBLE = regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}--\u200b]")
# NFKC of the whole text would join signs such as ™ to their word, and take Thai vowels apart.
_VARIANT = regex.compile(r"(?V1)[\p{NFKC_QC=No}&&\w--\p{Line_Break=SA}]+")
_LONGEST_WORD = 20
"""In characters, of the words that are looked for in a run without spaces."""

Split = Callable[[list[str]], Iterable[str]]
"""Turns the characters of a run without spaces into tokens."""


def fold(text: str) -> str:
    """Return NFC without invisible characters, and without variants such as full-width letters."""
    if text.isascii():
        return text
    if not unicodedata.is_normalized("NFKC", text):
        text = _VARIANT.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def lower(text: str) -> str:
    """Return the folded text in lower case, in which the Turkish İ is a plain i."""
    return fold(text).replace("İ", "i").lower()


def lacks_spaces(word: str) -> bool:
    """Tell whether a word is all in scripts that are written without spaces."""
    found = _WORD.fullmatch(word)
    return bool(found and found[1])


def character_ngrams(characters: list[str]) -> Iterator[str]:
    """Yield each ideograph and each pair of neighbours, or a run of one character as it is."""
    for start, character in enumerate(characters):
        if len(characters) == 1 or _MEANINGFUL_ALONE.match(character):
            yield character
        if start + 1 < len(characters):
            yield character + characters[start + 1]


def longest_matches(known: Container[str], characters: list[str]) -> Iterator[str]:
    """Cut a run from left to right into the longest known words, or else single characters."""
    start = 0
    while start < len(characters):
        stop = min(start + _LONGEST_WORD, len(characters))
        while stop > start + 1 and "".join(characters[start:stop]) not in known:
            stop -= 1
        yield "".join(characters[start:stop])
        start = stop


def words(text: str, split: Split = character_ngrams) -> list[str]:
    """Return the words of a folded text in order, with `split` for the scripts without spaces."""
    if text.isascii():
        return PLAIN_WORD.findall(text)
    found: list[str] = []
    for run, word in _WORD.findall(text):
        found += split(_CHARACTER.findall(run)) if run else [word]
    return found


def terms(text: str) -> list[str]:
    """Return the words without single letters and digits, which tell nothing of a topic."""
    return [word for word in words(text) if len(word) > 1 or _MEANINGFUL_ALONE.match(word)]
