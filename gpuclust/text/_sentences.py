"""Texts through a sentence transformer."""

import os
from dataclasses import KW_ONLY
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.execution.selection import requested_device
from gpuclust.inputs.extras import import_extra
from gpuclust.inputs.parameters import stores_parameters
from gpuclust.text._cache import Batches, Cache, cached_vectors
from gpuclust.text._embedder import Embedder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_TEXTS_PER_BATCH = 512


@stores_parameters
class SentenceEmbedder(Embedder):
    """A model of the library sentence-transformers. It cuts a long text at its own token limit.

    Parameters
    ----------
    model : str or path, default="sentence-transformers/all-MiniLM-L6-v2"
        A name on the Hugging Face hub, or a folder. It is loaded only if a text is not cached.
    cache : bool or path, default=True
        The folder of the cache. True means $GPUCLUST_CACHE_DIR, or else ~/.cache/gpuclust.
    device : str, default="auto"
        "auto" takes a GPU if PyTorch has one. Or "cpu", "cuda" or "cuda:N".
    """

    model: str | os.PathLike[str] = MINILM
    _: KW_ONLY
    cache: Cache = True
    device: str = "auto"

    def _vectors(self, texts: list[str]) -> np.ndarray:
        return cached_vectors(texts, self._identity(), self.cache, self._encode)

    def _identity(self) -> str:
        """Return the model's name in the cache, which changes when a local model's files do."""
        folder = Path(self.model)
        if not folder.is_dir():
            return f"sentence {self.model}"
        newest = max((file.stat().st_mtime_ns for file in folder.rglob("*")), default=0)
        return f"sentence {folder.resolve()} {newest}"

    def _encode(self, texts: list[str]) -> Batches:
        model = _load(os.fspath(self.model), self._identity(), _torch_device(self.device))
        texts = sorted(texts, key=len)  # texts of like length need little padding
        for start in range(0, len(texts), _TEXTS_PER_BATCH):
            batch = texts[start : start + _TEXTS_PER_BATCH]
            yield batch, model.encode(batch, batch_size=64, show_progress_bar=False)


@lru_cache(maxsize=1)
def _load(name: str, identity: str, device: str) -> Any:
    library = import_extra("sentence_transformers", "sentences", "SentenceEmbedder")
    try:
        return library.SentenceTransformer(name, device=device, trust_remote_code=False)
    except OSError as error:
        raise OSError(
            f"Cannot load the sentence transformer {name!r}. Check its name and the connection, "
            f"or name a folder that holds it. {error}"
        ) from error


def _torch_device(device: str) -> str:
    device = requested_device(device).replace("reference", "cpu")
    has_gpu = import_extra("torch", "sentences", "SentenceEmbedder").cuda.is_available()
    if device == "auto":
        return "cuda" if has_gpu else "cpu"
    if device != "cpu" and not has_gpu:
        raise RuntimeError(
            f"The device is {device!r}, but PyTorch finds no GPU. Install its CUDA build, or "
            "choose the device 'cpu'."
        )
    return device
