"""Finds the files that names, patterns and folders stand for, and checks that they are alike."""

import glob
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuclust.files.columns import listing
from gpuclust.files.problems import Problem, TableError

# Beside other tables in a folder, these are metadata or notes.
_ASIDE = (".json", ".txt")


class Part(NamedTuple):
    """One file of a table, and its number of rows below any header."""

    path: Path
    length: int


def part_of(parts: Sequence[Part], row: int) -> tuple[Path, int]:
    """Return the file that holds a row of the whole table, and the row's number in it, from 0."""
    for path, length in parts:
        if row < length:
            return path, row
        row -= length
    raise IndexError(row)


def find(names: Iterable[Path], is_table: Callable[[str], bool]) -> list[Path]:
    """Return each file once, in the order of the paths. A name that stands for none is kept."""
    found = []
    for name in names:
        # A file's own name may look like a pattern.
        matches = [] if name.exists() else [*map(Path, glob.glob(str(name), recursive=True))]
        matches = [each for each in matches if each.is_dir() or is_table(each.name)]
        files = [
            file
            for each in matches or [name]
            for file in (_in_folder(each, is_table) if each.is_dir() else [each])
        ]
        found += files or [name]
    return sorted({file.absolute(): file for file in found}.values(), key=str)


def check_columns(names: Mapping[Path, Sequence[str]], key: Callable[[str], str] = str) -> None:
    """Refuse files that lack a column of the first or have another. Their order is free."""
    (first, own), *others = names.items()
    wanted = {key(name): name for name in own}
    odd: dict[str, list[str]] = {}
    for path, columns in others:
        found = {key(name): name for name in columns}
        lacks = [name for k, name in wanted.items() if k not in found]
        extra = [name for k, name in found.items() if k not in wanted]
        ways = [f"{verb} {listing(n)}" for verb, n in (("without", lacks), ("with", extra)) if n]
        if not ways and len(found) < max(len(columns), len(own)) and [*columns] != [*own]:
            ways = ["with repeated names, in another order"]
        if ways:
            odd.setdefault(" and ".join(ways), []).append(str(path))
    if odd:
        remedy = "Give every file the same columns, or leave some out with a pattern."
        texts = (f"Unlike {first}, {listing(paths, 5)} come(s) {way}" for way, paths in odd.items())
        raise TableError(*(Problem(text, remedy) for text in texts))


def _in_folder(folder: Path, is_table: Callable[[str], bool]) -> list[Path]:
    """Return the tables in and below a folder.

    As Spark and Hive ask, names that begin with "_" or "." are passed over, and so are Excel's
    lock files. Hugging Face lists a data set's own files, beside which it keeps caches.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / Path(each["filename"]).name for each in state["_data_files"]]
    files = []
    for path in folder.iterdir():
        if path.name.startswith(("_", ".", "~$")):
            continue
        if path.is_dir():
            files += [] if path.is_symlink() else _in_folder(path, is_table)
        elif is_table(path.name):
            files.append(path)
    return [file for file in files if not file.name.lower().endswith(_ASIDE)] or files
