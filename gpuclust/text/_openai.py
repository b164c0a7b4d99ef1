"""Texts through OpenAI's embeddings API. Nothing else in gpuclust sends data anywhere."""

import os
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.inputs.extras import import_extra
from gpuclust.inputs.parameters import InputError, check_integer, stores_parameters
from gpuclust.text._cache import Batches, Cache, cached_vectors
from gpuclust.text._embedder import Embedder

SMALL_MODEL = "text-embedding-3-small"
# The API's limits are in tokens. No token is shorter than a byte, so counting bytes obeys them
# without a tokeniser, whose tables would have to be downloaded.
_BYTES_PER_INPUT, _BYTES_PER_REQUEST, _INPUTS_PER_REQUEST = 8191, 300_000, 2048


@stores_parameters
class OpenAIEmbedder(Embedder):
    """OpenAI's embeddings. **The texts are sent to OpenAI, which charges for them.**

    The key comes from OPENAI_API_KEY, and another server's address from OPENAI_BASE_URL. Neither
    is a parameter, so neither is printed or saved. A text of more than 8,191 bytes is embedded in
    pieces, which are averaged by length.

    Parameters
    ----------
    model : str, default="text-embedding-3-small"
    dimensions : int, default=None
        Asks for shorter vectors.
    max_retries : int, default=8
        How often the client repeats a request, with growing pauses, after a rate limit, a
        server's error or a lost connection.
    cache : bool or path, default=True
        As in `SentenceEmbedder`. Cached texts need no key.
    """

    model: str = SMALL_MODEL
    _: KW_ONLY
    dimensions: int | None = None
    max_retries: int = 8
    cache: Cache = True

    def _vectors(self, texts: list[str]) -> np.ndarray:
        split = [list(_pieces(text)) for text in texts]
        pieces = [piece for own in split for piece in own]
        identity = f"openai {os.environ.get('OPENAI_BASE_URL', '')} {self.model} {self.dimensions}"
        vectors = cached_vectors(pieces, identity, self.cache, self._request)
        lengths = np.array([len(piece) for piece in pieces], np.float32)
        starts = np.cumsum([0, *map(len, split)])
        return sparse.csr_array((lengths, np.arange(len(pieces)), starts)) @ vectors

    def _request(self, texts: list[str]) -> Batches:
        openai = import_extra("openai", "openai", "OpenAIEmbedder")
        if not (key := os.environ.get("OPENAI_API_KEY", "").strip()):
            raise InputError("OpenAI's embeddings need a key in the variable OPENAI_API_KEY.")
        options: dict[str, Any] = {"model": self.model}
        if self.dimensions is not None:
            options["dimensions"] = check_integer("dimensions", self.dimensions, 1)
        retries = check_integer("max_retries", self.max_retries, 0)
        with openai.OpenAI(api_key=key, max_retries=retries) as client:
            for batch in _requests(texts):
                # The client's errors hold the request, and a server may quote part of the key.
                try:
                    answer = client.embeddings.create(input=batch, **options)
                except openai.AuthenticationError:
                    raise RuntimeError("OpenAI refused the key in OPENAI_API_KEY.") from None
                except openai.OpenAIError as error:
                    reason = str(error).replace(key, "[key]")
                    raise RuntimeError(
                        f"OpenAI's embeddings failed: {reason} A new run resumes from the cache."
                    ) from None
                items = sorted(answer.data, key=lambda item: item.index)
                if [item.index for item in items] != list(range(len(batch))):
                    raise RuntimeError(f"OpenAI gave {len(items)} vectors for {len(batch)} texts.")
                yield batch, np.array([item.embedding for item in items])


def _pieces(text: str) -> Iterator[str]:
    """Cut at a space where the second half of a piece has one, and else between characters."""
    rest = text.encode(errors="replace")
    while len(rest) > _BYTES_PER_INPUT:
        space = rest.rfind(b" ", _BYTES_PER_INPUT // 2, _BYTES_PER_INPUT)
        piece = rest[: space if space > 0 else _BYTES_PER_INPUT].decode(errors="ignore")
        rest = rest[len(piece.encode()) :].lstrip()
        yield piece
    yield rest.decode()


def _requests(texts: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    room = _BYTES_PER_REQUEST
    for text in texts:
        size = len(text.encode())
        if size > room or len(batch) == _INPUTS_PER_REQUEST:
            yield batch
            batch, room = [], _BYTES_PER_REQUEST
        batch.append(text)
        room -= size
    yield batch
