"""Embeddings on disk by model and text, so that none is computed or paid for twice."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from gpuclust import progress
from gpuclust.backend.cache import cache_folder

Cache = bool | str | os.PathLike[str]
"""True for the usual folder, False for none, or a folder."""
Batches = Iterator[tuple[list[str], np.ndarray]]
_LOCK_SECONDS = 60


def cached_vectors(
    texts: list[str], model: str, cache: Cache, compute: Callable[[list[str]], Batches]
) -> np.ndarray:
    """Return a float32 row for each text, zero for "".

    `compute` gets the distinct texts that are missing, if any, and yields them with their vectors
    in batches. Each batch is stored at once, so an interrupted run loses only the one under way.
    """
    keys = {text: _key(model, text) for text in texts if text}
    found = {}
    with _opened(cache) as store:
        for text, key in keys.items():
            if row := store.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone():
                found[text] = np.frombuffer(row[0], "<f4")
        missing = [text for text in keys if text not in found]
        for batch, vectors in compute(missing) if missing else ():
            fresh = dict(zip(batch, vectors.astype("<f4"), strict=True))
            with store:
                rows = [(keys[text], vector.tobytes()) for text, vector in fresh.items()]
                store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            found |= fresh
            progress.report("embedding", len(found), len(keys))
    found[""] = np.zeros_like(next(iter(found.values())))
    return np.stack([found[text] for text in texts])


def _key(model: str, text: str) -> bytes:
    """Return a digest of the model and the text, so that no text is stored."""
    return hashlib.sha256(f"{model}\0{text}".encode(errors="surrogatepass")).digest()


@contextmanager
def _opened(cache: Cache) -> Iterator[sqlite3.Connection]:
    path: str | Path = ""  # SQLite's name for a database that vanishes when it is closed
    try:
        if cache is not False:
            folder = cache_folder() if cache is True else Path(cache).expanduser()
            path = folder / "embeddings.sqlite"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)  # vectors reveal their texts, and the folder may be shared
        store = sqlite3.connect(path, timeout=_LOCK_SECONDS)
    except (OSError, sqlite3.Error) as error:
        raise _unusable(path, error) from error
    try:
        with closing(store):
            store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            yield store
    except sqlite3.Error as error:
        raise _unusable(path, error) from error


def _unusable(path: str | Path, error: Exception) -> OSError:
    return OSError(
        f"Cannot use the embedding cache {path}: {error}. Delete it, name another folder in "
        "GPUCLUST_CACHE_DIR, or go without (--no-cache, cache=False)."
    )
