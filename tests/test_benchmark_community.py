"""The benchmark's check of communities scores them, and catches one that is not connected."""

import numpy as np
from scipy.sparse import block_diag, csr_array

from benchmarks.families.community import check_communities


def test_check():
    weights = csr_array(block_diag([1 - np.eye(3)] * 2))
    found = check_communities(weights, {"labels": np.repeat([0, 1], 3)})
    assert found == {"checked": 2, "wrong": 0, "score": "modularity 0.5000"}
    assert check_communities(weights, {"labels": np.array([0, 0, 1, 1, 2, 2])})["wrong"] == 1
