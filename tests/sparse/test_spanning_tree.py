"""Outgoing edges among sparse rows and in graphs, against the reference."""

import numpy as np
import pytest

from tests.sparse.data import graph, hard, rows


@pytest.mark.parametrize("given", [False, True], ids=["points", "graph"])
def test_outgoing_edges(both, given):
    index = (
        both.search.matrix_index(graph())
        if given
        else both.search.build_index(rows(hard("ties")), 2)
    )
    labels, some = np.arange(70, dtype=np.int32) % 3, np.arange(69, 0, -2, dtype=np.int32)
    both.spanning_tree.outgoing_edges(index, labels)
    both.spanning_tree.outgoing_edges(index, labels, some, np.arange(70.0) % 5)
