"""Embedders by the names that users type."""

import warnings
from importlib.util import find_spec

from gpuclust.inputs.parameters import InputError
from gpuclust.text._cache import Cache
from gpuclust.text._embedder import Embedder
from gpuclust.text._openai import SMALL_MODEL, OpenAIEmbedder
from gpuclust.text._sentences import MINILM, SentenceEmbedder
from gpuclust.text._tfidf import TfidfEmbedder
from gpuclust.text._words import GLOVE, GOOGLE_NEWS, NAMED_SETS, WordVectorEmbedder

_SHORT = {
    "glove": f"vectors:{GLOVE}",
    **{name: f"vectors:{name}" for name in NAMED_SETS},
    **dict.fromkeys(("minilm", "all-minilm-l6-v2"), f"sentence:{MINILM}"),
    **dict.fromkeys(("openai", SMALL_MODEL), f"openai:{SMALL_MODEL}"),
}


def embedder(
    name: str, *, cache: Cache = True, random_state: int = 0, device: str = "auto"
) -> Embedder:
    """Return the unfitted embedder that `--embed NAME` stands for, with the options that it has."""
    if isinstance(name, str):
        kind, _, model = _SHORT.get(name.lower(), name).partition(":")
        match kind.lower(), bool(model):
            case "tfidf" | "tf-idf", False:
                return TfidfEmbedder()
            case "word2vec", False:
                return WordVectorEmbedder(random_state=random_state)
            case "vectors", True:
                return WordVectorEmbedder(model)
            case "sentence", True:
                return SentenceEmbedder(model, cache=cache, device=device)
            case "openai", True:
                return OpenAIEmbedder(model, cache=cache)
    raise InputError(
        f"embed must be tfidf, word2vec, {GOOGLE_NEWS}, {GLOVE}, vectors:FILE, minilm, "
        f"sentence:MODEL, openai or openai:MODEL, got {name!r}."
    )


def usual_embedder(cache: Cache = True, device: str = "auto") -> str:
    """Return "minilm" if it is installed and loads, and else "tfidf". It may have to download."""
    if find_spec("sentence_transformers") is None:
        return "tfidf"
    try:
        embedder("minilm", cache=cache, device=device).embed(["a text"])
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        warnings.warn(f"TF-IDF stands in for MiniLM. {cause}", stacklevel=2)
        return "tfidf"
    return "minilm"
