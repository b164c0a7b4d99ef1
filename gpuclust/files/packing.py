"""Unpacks and decodes files, and checks every checksum that their format has.

DuckDB and calamine skip those checks, and would hand on whatever a damaged stream unpacks to.
"""

import gzip
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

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
    try:
        with gzip.open(path) as file:
            return _copy(file, folder / "unpacked", path)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(path, error) from error


@contextmanager
def decoded(source: Path, encoding: str, name: Path, newline: str | None = "") -> Iterator[IO[str]]:
    """Open a text file without its byte-order mark. Errors call it `name`."""
    try:
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        with source.open(encoding=codec, newline=newline) as file:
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
    with decoded(source, encoding, name, newline) as file:
        return _copy(file, folder / "decoded", name, "w", encoding="utf-8", newline="")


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


def check_parquet(path: Path, content: bytes) -> None:
    """Refuse a Parquet file with a page that cannot be decoded, or fails a checksum it has."""
    from pyarrow import ArrowException, BufferReader, parquet

    try:
        file = parquet.ParquetFile(BufferReader(content), page_checksum_verification=True)
    except (ArrowException, OSError, UnicodeError):  # DuckDB reads some types that Arrow lacks
        return
    try:
        for _ in file.iter_batches():
            pass
    except NotImplementedError:
        return
    except (ArrowException, OSError) as error:
        raise damaged(path, " ".join(str(error).split())) from error


def _copy(file: Any, target: Path, name: Path, mode: str = "wb", **how: Any) -> Path:
    try:
        with target.open(mode, **how) as copy:
            shutil.copyfileobj(file, copy, _BLOCK)
    except OSError as error:
        if error.errno is None:
            raise
        raise InputError(
            f"Cannot copy {name} to {target.parent.parent} for reading: {error.strerror}. Set "
            "TMPDIR to a folder with room for it."
        ) from error
    return target
