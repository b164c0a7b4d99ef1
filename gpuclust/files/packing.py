"""Unpacks and decodes files, and checks every checksum that their format has.

DuckDB and calamine skip those checks, and would hand on whatever a damaged stream unpacks to.
"""

import gzip
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

from gpuclust.inputs.parameters import InputError

_BLOCK = 2**20


def damaged(path: Path, cause: object) -> InputError:
    """Return the error for a file that fails a check of its format."""
    return InputError(
        f"{path} is damaged or incomplete ({str(cause).rstrip('.')}). Copy or export it again."
    )


def unpacked(path: Path, folder: Path) -> Path:
    """Return a file as it is, or a copy in `folder` without compression if it ends in .gz."""
    if path.suffix.lower() != ".gz":
        return path
    with _opened(path) as file, copy_of(path, target := folder / "unpacked") as copy:
        shutil.copyfileobj(file, copy.buffer, _BLOCK)
    return target


@contextmanager
def decoded(source: Path, encoding: str, name: Path, newline: str | None = "") -> Iterator[TextIO]:
    """Open a text file without its byte-order mark. Errors call it `name`."""
    try:
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        with _opened(source) as raw, TextIOWrapper(raw, codec, newline=newline) as file:
            yield file
    except (UnicodeError, LookupError) as error:
        if isinstance(error, KeyError | IndexError):
            raise
        raise InputError(
            f"{name} is no text in {encoding} ({error}). Name its encoding with --encoding, such "
            "as cp1252, latin-1 or utf-16."
        ) from error


def as_utf8(
    source: Path, encoding: str, folder: Path, name: Path, newline: str | None = ""
) -> Path:
    """Copy a text file into `folder` in UTF-8. `newline` is as in `open`."""
    target = folder / "decoded"
    with decoded(source, encoding, name, newline) as file, copy_of(name, target) as copy:
        shutil.copyfileobj(file, copy, _BLOCK)
    return target


@contextmanager
def copy_of(name: Path, target: Path) -> Iterator[TextIO]:
    """Open `target`, in a temporary folder, for a copy of the file `name` in UTF-8."""
    try:
        with target.open("w", encoding="utf-8", newline="") as copy:
            yield copy
    except OSError as error:
        if error.errno is None:
            raise
        raise InputError(
            f"Cannot copy {name} to {target.parent.parent} for reading: {error.strerror}. Set "
            "TMPDIR to a folder with room for it."
        ) from error


def check_zip(path: Path) -> None:
    """Refuse a ZIP archive, such as .xlsx or .npz, with an entry that fails its checksum."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":  # the format's own reader says what else it is
            return
        try:
            with zipfile.ZipFile(file) as archive:
                entry = archive.testzip()
        except Exception as error:  # a damaged directory raises errors of a dozen kinds
            raise damaged(path, error) from error
    if entry is not None:
        raise damaged(path, f"{entry} fails its checksum")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(path, error) from error
