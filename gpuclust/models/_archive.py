"""The container: a ZIP file of one JSON document and the NumPy arrays that it refers to."""

import json
import math
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from gpuclust import __version__
from gpuclust.backend import host_memory
from gpuclust.files.atomic import atomically
from gpuclust.models._schema import require

FORMAT, VERSION = "gpuclust-model", 2
_DOCUMENT = "model.json"
_HEADER = ("format", "version", "written_by")
_ZIP_START = b"PK\x03\x04"
# A file may unpack to the greater of these. Arrays are stored as they are, and the most repetitive
# document of an ordinary model, the scales of many sparse columns, packs to about a twelfth.
_UNPACKED_BYTES, _UNPACKED_RATIO = 64 << 20, 32
_VERSION_1_START = f'{{\n "format": "{FORMAT}",\n "version": 1,\n'.encode()
_LINES_OF_NUMBERS = re.compile(rb"(?:\n {3,}+[-+.\w]++,?)++")
_MEMORY_PER_BYTE = 8  # what parsing such lines takes at most

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What is raised on the way through a document that does not follow the format."""
_UNREADABLE = (*MALFORMED, BadZipFile, EOFError, OSError, RuntimeError, zlib.error)


class ModelFileError(ValueError):
    """A file is no saved model, is damaged, unpacks to too much, or needs a newer gpuclust."""


def write(
    path: Path, content: Mapping[str, Any], arrays: Mapping[str, np.ndarray], mode: int
) -> None:
    """Write the whole file or nothing. No time is recorded, so equal models give equal files."""
    header = dict(zip(_HEADER, (FORMAT, VERSION, __version__), strict=True))
    document = json.dumps(header | dict(content), indent=1, allow_nan=False)
    # However well a long document would pack, `reading` must not refuse it.
    packing = ZIP_DEFLATED if len(document) <= _UNPACKED_BYTES // 2 else ZIP_STORED
    with atomically(path, mode) as draft, ZipFile(draft, "w") as archive:
        archive.writestr(ZipInfo(_DOCUMENT), document, packing)
        for name, array in arrays.items():
            with archive.open(ZipInfo(name), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


@contextmanager
def reading(path: Path) -> Iterator[tuple[int, dict[str, Any], Callable[[str], np.ndarray]]]:
    """Yield the version, the content and a reader of arrays. Errors inside blame the file."""
    with path.open("rb") as file:
        if not _ZIP_START.startswith(file.read(len(_ZIP_START))):
            raise _foreign(path)
        try:
            with ZipFile(file) as archive:
                _check_size(path, archive, file.seek(0, os.SEEK_END))
                if (broken := archive.testzip()) is not None:
                    raise BadZipFile(f"{broken} fails its checksum")
                yield *_content(path, archive), cache(lambda name: _array(archive, name))
        except ModelFileError:
            raise
        except _UNREADABLE as error:
            raise ModelFileError(
                f"{path} is damaged or incomplete: {reason(error)}. Copy it again from where it "
                "was saved, or fit and save the model again."
            ) from error


def reason(error: Exception) -> str:
    """Word one of `MALFORMED` as part of a sentence."""
    if isinstance(error, KeyError):
        return f"{error} is missing or unknown"
    text = str(error).rstrip(".") or "it ends early"
    return text.replace("File is not a zip file", "its end is missing")


def _check_size(path: Path, archive: ZipFile, size: int) -> None:
    """Refuse by the sizes that the directory declares, beyond which no entry is ever read."""
    entries = archive.infolist()
    if _DOCUMENT not in archive.namelist():
        raise _foreign(path)
    # With other methods zipfile unpacks without a bound, whatever the directory declares.
    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
        raise BadZipFile("it is compressed with another method than deflate")
    unpacked = sum(entry.file_size for entry in entries)
    limit = max(_UNPACKED_BYTES, _UNPACKED_RATIO * size)
    if unpacked > limit and unpacked - _exempt_bytes(archive) > limit:
        raise ModelFileError(
            f"{path} would unpack to {unpacked >> 20:,} MiB, but the limit for a model of its size "
            f"is {limit >> 20:,} MiB. If you trust the file, unzip it and zip its contents again "
            "without compression (zip -0 -r)."
        )


def _exempt_bytes(archive: ZipFile) -> int:
    """Return the size of the lists of numbers in a document of version 1, if they fit in memory.

    That version deflated every document, and a list such as a connectivity matrix shrinks to a
    thousandth. The document is scanned in blocks, and none is kept.
    """
    if _MEMORY_PER_BYTE * archive.getinfo(_DOCUMENT).file_size > host_memory.free_bytes():
        return 0
    with archive.open(_DOCUMENT) as entry:
        if entry.read(len(_VERSION_1_START)) != _VERSION_1_START:
            return 0
        blocks = iter(lambda: entry.read(1 << 20), b"")
        return sum(len(lines) for block in blocks for lines in _LINES_OF_NUMBERS.findall(block))


def _content(path: Path, archive: ZipFile) -> tuple[int, dict[str, Any]]:
    with archive.open(_DOCUMENT) as entry:  # without a size, read unpacks a gigabyte at a time
        document = json.loads(entry.read(archive.getinfo(_DOCUMENT).file_size))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _foreign(path)
    _, version, writer = (document.pop(name) for name in _HEADER)
    if type(version) is not int or version < 1:
        raise ValueError(f"its version is {version!r}")
    if version > VERSION:
        raise ModelFileError(
            f"{path} was saved by gpuclust {writer} in format version {version}, but gpuclust "
            f"{__version__} reads only up to version {VERSION}. Upgrade gpuclust."
        )
    return version, document


def _array(archive: ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as entry:
        # NumPy reserves what the header asks for before it reads any of it.
        require(np.lib.format.read_magic(entry) == (1, 0), f"{name} has an unknown header")
        shape, _, dtype = np.lib.format.read_array_header_1_0(entry)
        fits = math.prod(shape) * dtype.itemsize <= archive.getinfo(name).file_size
        require(fits and min(shape, default=0) >= 0, f"{name} is shorter than its header says")
        entry.seek(0)
        array = np.lib.format.read_array(entry, allow_pickle=False)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {array.dtype}, not numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _foreign(path: Path) -> ModelFileError:
    return ModelFileError(
        f"{path} is no gpuclust model. Models are written by gpuclust.save and by "
        "`gpuclust cluster --save`; pickles are never opened."
    )
