"""Leiden on a given graph, and spectral clustering, each judged by the score that it optimises."""

import random
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from benchmarks.datasets import Dataset, blobs, embeddings, load
from benchmarks.rows import OURS, Answer, Contender, Problem, Record, Row
from benchmarks.workspace import Array, Workspace, to_host

_NEIGHBORS = 15
_ITERATIONS = 2
_converted: list[tuple[Any, Any]] = []


def rows(device: str) -> list[Row]:
    """Return the rows for this device."""
    leiden = [Contender(OURS, "gpuclust", partial(_leiden, device=device), compiles=True)]
    if device != "cpu":
        return [Row("leiden", Dataset(graph, 1_000_000, 384), "resolution1", _pose_leiden, leiden)]
    leiden.append(Contender("igraph", "igraph", _igraph, compiles=True))
    spectral = [
        Contender(OURS, "gpuclust", partial(_spectral, device=device), compiles=True),
        Contender("scikit-learn", "sklearn.cluster", _sklearn),
    ]
    graphs = [Dataset(graph, 41_000, 384), Dataset(graph, 400_000, 8)]
    points = [Dataset(embeddings, 5_000, 384), Dataset(blobs, 50_000, 2)]
    return [
        *(Row("leiden", data, "resolution1", _pose_leiden, leiden) for data in graphs),
        *(Row("spectral", data, "k20", _pose_spectral, spectral) for data in points),
    ]


def graph(space: Workspace, n: int, d: int) -> sparse.csr_array:
    """UMAP's graph of the 15 nearest among `embeddings`."""
    from gpuclust import nearest_neighbors
    from gpuclust.algorithms.layout.graph import fuzzy_graph
    from gpuclust.backend.cpu.backend import CpuBackend

    distances, nearest = nearest_neighbors(to_host(embeddings(space, n, d)), _NEIGHBORS)
    offsets, columns, weights = fuzzy_graph(CpuBackend(), nearest.astype(np.int32), distances)
    return sparse.csr_array((weights, columns, offsets.astype(np.int32)), (n, n))


def check_communities(weights: sparse.csr_array, answer: Answer) -> Record:
    """Give the modularity, and count the extra pieces of communities that are not connected."""
    labels, edges = answer["labels"], weights.astype(np.float64).tocoo()
    inside = labels[edges.row] == labels[edges.col]
    volumes = np.bincount(labels[edges.row], edges.data) / edges.data.sum()
    modularity = edges.data[inside].sum() / edges.data.sum() - volumes @ volumes
    kept = sparse.coo_array((inside[inside], (edges.row[inside], edges.col[inside])), edges.shape)
    count = len(np.unique(labels))
    wrong = connected_components(kept, directed=False)[0] - count
    return {"checked": count, "wrong": int(wrong), "score": f"modularity {modularity:.4f}"}


def _check_cut(links: sparse.coo_array, answer: Answer) -> Record:
    """Give the normalised cut, which is lower for a better answer. No answer is wrong as such."""
    first, second = answer["labels"][links.row], answer["labels"][links.col]
    cut = (
        np.bincount(first, links.data * (first != second)) / np.bincount(first, links.data)
    ).sum()
    return {"checked": 0, "wrong": 0, "score": f"normalised cut {cut:.4f}"}


def _pose_leiden(space: Workspace, data: Dataset) -> Problem:
    return Problem({"n_iterations": _ITERATIONS}, partial(check_communities, load(space, data)))


def _pose_spectral(space: Workspace, data: Dataset) -> Problem:
    from sklearn.neighbors import kneighbors_graph

    links = kneighbors_graph(to_host(load(space, data)), _NEIGHBORS - 1)
    options = {"n_clusters": 20, "affinity": "nearest_neighbors", "n_neighbors": _NEIGHBORS}
    return Problem(options | {"random_state": 0}, partial(_check_cut, (links + links.T).tocoo()))


def _leiden(X: Array, n_iterations: int, device: str) -> Answer:
    from gpuclust import Leiden

    model = Leiden(affinity="precomputed", n_iterations=n_iterations, device=device)
    return {"labels": model.fit_predict(X)}


def _igraph(X: Array, n_iterations: int) -> Answer:
    """Only the first call converts the matrix, whereas gpuclust's time includes checking it."""
    import igraph

    if not _converted or _converted[0][0] is not X:
        edges = sparse.triu(X).tocoo()
        pairs, weights = np.column_stack([edges.row, edges.col]), edges.data.tolist()
        _converted[:] = [(X, igraph.Graph(X.shape[0], pairs, edge_attrs={"weight": weights}))]
    random.seed(0)
    found = _converted[0][1].community_leiden("modularity", "weight", n_iterations=n_iterations)
    return {"labels": np.array(found.membership)}


def _spectral(X: Array, **options: Any) -> Answer:
    from gpuclust import SpectralClustering

    return {"labels": SpectralClustering(**options).fit_predict(X)}


def _sklearn(X: Array, **options: Any) -> Answer:
    from sklearn.cluster import SpectralClustering

    return {"labels": SpectralClustering(**options, n_jobs=-1).fit_predict(X)}
