"""How AutoCluster picks a level of communities, and settles their borders."""

import numpy as np

from gpuclust.algorithms.auto import communities
from gpuclust.backend.cpu.backend import CpuBackend


def chosen_count(scores):
    ladder = [communities._Candidate(1.0, None, count, score) for count, score in scores.items()]
    return communities._middle_of_best(ladder).n_clusters


def test_noise_on_a_broad_peak_does_not_move_the_level():
    scores = {64: 0.7, 32: 0.8, 16: 0.8, 8: 0.8, 4: 0.7, 1: -np.inf}
    assert [chosen_count(scores | {count: 0.805}) for count in (32, 16, 8)] == [16] * 3
    assert chosen_count(scores | {32: 0.9}) == 32
    assert chosen_count({1: -np.inf}) == 1


def test_rows_on_the_wrong_side_of_a_border_change_sides():
    backend, X = CpuBackend(), np.r_[np.linspace(0, 1, 40), np.linspace(1.2, 2.2, 40)][:, None]
    labels = np.repeat([0, 1], [38, 42])
    neighbors = backend.search.nearest(backend.search.build_index(X, 2), None, 15)
    assert communities._straightened(backend, X, neighbors, labels).tolist() == [0] * 40 + [1] * 40
