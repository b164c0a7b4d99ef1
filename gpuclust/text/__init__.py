"""Texts as points to cluster.

    points = Representation("minilm", reduce="umap").fit_points(texts)
    labels = points.spread(HDBSCAN(100, 10).fit_predict(points.X))

The embedders are scikit-learn transformers that give rows of length 1, and import their libraries
only when they run. The costly ones go through a cache on disk. `Representation` chains an embedder
with the remedies for anisotropy and a reduction. Unlike a pipeline it can leave rows out: an empty
text has no place, and any place given to it would make a false cluster or bridge true ones.
"""

from gpuclust.text._anisotropy import CommonDirectionRemover as CommonDirectionRemover
from gpuclust.text._anisotropy import anisotropy as anisotropy
from gpuclust.text._embedder import Embedder as Embedder
from gpuclust.text._embedder import EmptyTextWarning as EmptyTextWarning
from gpuclust.text._names import embedder as embedder
from gpuclust.text._names import usual_embedder as usual_embedder
from gpuclust.text._noise import assign_noise as assign_noise
from gpuclust.text._openai import OpenAIEmbedder as OpenAIEmbedder
from gpuclust.text._representation import Points as Points
from gpuclust.text._representation import Representation as Representation
from gpuclust.text._sentences import SentenceEmbedder as SentenceEmbedder
from gpuclust.text._tfidf import TfidfEmbedder as TfidfEmbedder
from gpuclust.text._words import WordVectorEmbedder as WordVectorEmbedder

__all__ = [name for name in dir() if not name.startswith("_")]  # for help()
