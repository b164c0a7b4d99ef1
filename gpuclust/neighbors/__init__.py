"""Exact neighbour searches behind the interface of `sklearn.neighbors`.

`_base` fits: it copies the rows and builds their index, which `execution.fitted` keeps between
queries. `_queries` has the two kinds of search, from which `_estimators` composes the classes.
"""

from gpuclust.neighbors._estimators import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from gpuclust.neighbors._graphs import kneighbors_graph, radius_neighbors_graph

__all__ = [
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
