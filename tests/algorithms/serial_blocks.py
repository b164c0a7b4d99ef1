"""`Blocks` in this process, for running the blockwise algorithms on every back end."""

from itertools import pairwise

import numpy as np

from gpuclust.algorithms.blocks import Block, Blocks


class SerialBlocks(Blocks):
    """A handle is its value. If `forgetful`, every call finds the caches empty."""

    def __init__(self, backend, X, cuts, weights=None, forgetful=False):
        self.backend, self.bounds, self.forgetful = backend, np.array([0, *cuts, len(X)]), forgetful
        self.handles = [
            Block(
                a,
                backend.asarray(X[a:b]),
                None if weights is None else backend.asarray(weights[a:b]),
                {},
            )
            for a, b in pairwise(self.bounds.tolist())
        ]

    def submit(self, place, function, *arguments):
        if self.forgetful:
            self.handles[place].cache.clear()
        return function(self.backend, *arguments)

    def per_row(self, dtype, function, *arguments, stage=None):
        return np.concatenate(
            [*map(self.backend.to_host, self.map(function, *arguments))], dtype=dtype
        )

    def for_caller(self, give):
        raise NotImplementedError

    def wait(self, handles):
        pass

    def gather(self, handles):
        return list(handles)
