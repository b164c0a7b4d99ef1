"""The models behind the saved files. `python -m tests.models.cases` writes those that are missing.

A file that exists is never written again: it stands for what users have saved.
"""

from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse

import gpuclust
from gpuclust import neighbors
from gpuclust.files.formats import read_table
from gpuclust.files.preparation import Preparation
from gpuclust.models import Anchors, PreparedModel
from gpuclust.models._archive import VERSION
from gpuclust.text import Representation, TfidfEmbedder, WordVectorEmbedder

SAVED = Path(__file__).parent / "saved"
TOPICS = ("goal match league team", "bank market shares profit", "planet orbit rocket moon")
SCRIPTS = (
    "पानी नदी बारिश \uff52\uff41\uff49\uff4e",
    "股票 市场 价格 ตลาด",
    "tie\u0302\u0301ng vie\u0323\u0302t İzmir 비",
)


def blobs(seed, spread=0.6, n=45):
    noise = np.random.RandomState(seed).normal(size=(n, 3))
    return np.array([[1.0, 9, 2], [8, 1, 3], [2, 2, 12]])[np.arange(n) % 3] + spread * noise


def frame(seed, spread=0.6):
    X, rng = blobs(seed, spread), np.random.RandomState(seed)
    notes = [" ".join(rng.choice(TOPICS[i % 3].split(), 3)) for i in range(len(X))]
    scripts = [" ".join(rng.choice(SCRIPTS[i % 3].split(), 4)) for i in range(len(X))]
    days = np.datetime64("2024-01-01") + np.arange(len(X)) % 3 * 30
    columns = {"x": X[:, 0], "y": 1000 * X[:, 1], "lat": 40 + X[:, 1], "lon": X[:, 2]}
    others = {"day": days, "note": ["", *notes[1:]], "script": scripts}
    return pd.DataFrame(columns | others).round(dict.fromkeys(columns, 3))


X, NEW = blobs(0), blobs(1, 1.5)
GAPS = np.vstack([X, [np.nan, 0, 0], [np.inf, 0, 0]])
SPARSE = sparse.csr_array(X * (X > 2))
SMALL_DEC = {"n_components": 2, "hidden_layer_sizes": (6,), "pretrain_steps": 30, "tol": 1.0}
CONDITIONS = [
    gpuclust.Within(2.0, slice(0, 2), metric="minkowski", p=3),
    gpuclust.Within(timedelta(days=2), "day"),
    gpuclust.Equal(["day"]),
]
ESTIMATORS = {
    "kmeans": lambda: gpuclust.KMeans(3, init=X[:3], metric="cosine").fit(X),
    "minibatch-kmeans": lambda: gpuclust.MiniBatchKMeans(3, random_state=0).fit(X),
    "dbscan": lambda: gpuclust.DBSCAN(1.5).fit(X.astype(np.float32)),
    "dbscan-sparse": lambda: gpuclust.DBSCAN(0.03, metric="cosine").fit(SPARSE),
    "dbscan-mahalanobis": lambda: gpuclust.DBSCAN(1.2, metric="mahalanobis").fit(X),
    "gdbscan": lambda: gpuclust.GDBSCAN(CONDITIONS).fit(frame(0)[["x", "lat", "day"]]),
    "stdbscan": lambda: gpuclust.STDBSCAN(2, np.timedelta64(7, "D")).fit(frame(0)[["x", "day"]]),
    "hdbscan": lambda: gpuclust.HDBSCAN(store_centers="centroid").fit(
        GAPS, sample_weight=np.arange(len(GAPS)) % 4
    ),
    "optics": lambda: gpuclust.OPTICS().fit(X),
    "agglomerative": lambda: gpuclust.AgglomerativeClustering(3).fit(X),
    "diana": lambda: gpuclust.DIANA(3, compute_full_tree=True).fit(X),
    "auto": lambda: gpuclust.AutoCluster().fit(X),
    "leiden": lambda: gpuclust.Leiden([1.0, 4.0], n_neighbors=8).fit(X),
    "spectral": lambda: gpuclust.SpectralClustering(3, gamma=0.1, random_state=0).fit(X),
    "gmm": lambda: gpuclust.GaussianMixture(3, random_state=0).fit(X),
    "dec": lambda: gpuclust.DEC(3, **SMALL_DEC, n_init=1, random_state=0).fit(X),
    "umap": lambda: gpuclust.UMAP(random_state=0).fit(X),
    "nearest-neighbors": lambda: neighbors.NearestNeighbors(p=3).fit(X.astype(np.float32)),
    "kneighbors-transformer": lambda: neighbors.KNeighborsTransformer(metric="cosine").fit(SPARSE),
    "radius-neighbors-transformer": lambda: neighbors.RadiusNeighborsTransformer(radius=2).fit(X),
}


def texts(embed, column="note", **steps):
    return Preparation(text=column, representation=Representation(embed, **steps))


def kmeans():
    return gpuclust.KMeans(3, random_state=0)


PREPARED = {
    "scaled": (Preparation(("y", "x"), "standard"), kmeans),
    "places": (
        Preparation(lat="lat", lon="lon"),
        lambda: gpuclust.DBSCAN(0.02, metric="haversine"),
    ),
    "places-and-times": (Preparation(lat="lat", lon="lon", cartesian=True, time="day"), kmeans),
    "anchored": (Preparation(("x", "lon")), lambda: gpuclust.DBSCAN(0.9)),
    "tfidf-pca": (texts("tfidf", reduce="pca", n_components=3), kmeans),
    "tfidf-tsne": (texts("tfidf", reduce="tsne"), kmeans),
    "word2vec-centred": (texts(WordVectorEmbedder(n_components=8), remove_components=1), kmeans),
    "tfidf-scripts": (
        texts(TfidfEmbedder(ngrams=2, stop_words=["市场"]), "script", reduce="pca", n_components=3),
        kmeans,
    ),
    "word2vec-scripts": (texts(WordVectorEmbedder(n_components=4), "script"), kmeans),
}


def fit_prepared(name, path):
    preparation, make = PREPARED[name]
    prepared = preparation.fit(read_table(path))
    estimator = make().fit(prepared.X)
    anchors = Anchors(prepared.X, estimator.labels_) if name == "anchored" else None
    return PreparedModel(estimator, prepared.preparation, anchors)


def answers(model, rows):
    """Return all that a model says about new rows, and its public arrays and numbers."""
    if isinstance(model, PreparedModel):
        return {"predict": model.predict(rows), "X": model.preparation.apply(read_table(rows)).X}
    methods = ("predict", "predict_proba", "transform", "approximate_predict", "membership_vectors")
    found = {name: getattr(model, name)(rows) for name in methods if hasattr(model, name)}
    if hasattr(model, "kneighbors"):
        found["kneighbors"] = model.kneighbors(rows)[1]
    if hasattr(found.get("transform"), "toarray"):
        found["transform"] = found["transform"].toarray()
    for name, value in vars(model).items():
        if name.endswith("_") and isinstance(value, np.ndarray | int | float):
            found[name] = value
    return {name: value for name, value in found.items() if np.asarray(value).dtype != object}


def write_missing():
    folder = SAVED / f"version-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "new.csv").exists():
        frame(1, 1.5).to_csv(folder / "new.csv", index=False)
        np.save(folder / "new.npy", NEW)
    with TemporaryDirectory() as scratch:
        frame(0).to_csv(fitted := Path(scratch, "fitted.csv"), index=False)
        for name in [*ESTIMATORS, *PREPARED]:
            if not (path := folder / f"{name}.gpuclust").exists():
                model = ESTIMATORS[name]() if name in ESTIMATORS else fit_prepared(name, fitted)
                gpuclust.save(model, path)
                found = answers(model, new_rows(folder, model))
                np.savez_compressed(path.with_suffix(".npz"), **found)


def new_rows(folder, model):
    return folder / "new.csv" if isinstance(model, PreparedModel) else np.load(folder / "new.npy")


if __name__ == "__main__":
    write_missing()
