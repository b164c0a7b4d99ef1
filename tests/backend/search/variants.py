"""The traversals, norms and shapes over which searches are tested."""

import math
from typing import NamedTuple

import pytest

from tests import oracles
from tests.backend.hard_points import blobs, points


class Variant(NamedTuple):
    traversal: str
    p: float
    dtype: str
    columns: int

    def build(self, backend, X):
        index = backend.search.build_index(backend.asarray(X), self.p, traversal=self.traversal)
        return index, oracles.reduced_distances(X, X, self.p)

    def points(self, n, kind=blobs):
        return points(kind, n, self.columns, self.dtype)


# Each variant costs CUDA a compilation for each search, so these only cover every value once.
TRAVERSALS = [
    Variant("tree", 2, "float32", 2),
    Variant("product", 2, "float32", 33),
    Variant("difference", 1, "float64", 9),
]
OTHERS = [
    Variant("tree", math.inf, "float64", 7),
    Variant("product", 2, "float64", 100),
    Variant("difference", 3, "float32", 1),
]


def over(variants):
    return pytest.mark.parametrize("variant", variants, ids=lambda v: "-".join(map(str, v)))
