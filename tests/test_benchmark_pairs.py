"""The benchmark's checks of pairs and of deduplication notice wrong answers."""

import numpy as np
import pytest

from benchmarks.datasets import Dataset, anisotropic, load, near_copies
from benchmarks.families import pairs
from benchmarks.measure import Bench
from benchmarks.workspace import HostWorkspace
from gpuclust import deduplicate, pairs_within
from gpuclust.text import anisotropy

SPACE = HostWorkspace()
X = load(SPACE, Dataset(near_copies, 400, 32))


def test_pairs_that_are_missing_repeated_or_too_far():
    i, j, _ = pairs_within(X, 0.1, metric="cosine", device="reference")
    assert pairs.check_pairs(SPACE, X, {"i": i, "j": j})["wrong"] == 0
    for wrong in ((i[1:], j[1:]), (np.r_[i, i[0]], np.r_[j, j[0]]), (np.r_[i, 0], np.r_[j, 1])):
        assert pairs.check_pairs(SPACE, X, dict(zip("ij", wrong, strict=True)))["wrong"] == 1


def test_rows_that_are_wrongly_kept_or_dropped():
    def wrong(radius, **options):
        found = deduplicate(X, radius, "cosine", device="reference", **options)
        return pairs.check_kept(SPACE, X, found._asdict())["wrong"]

    assert wrong(0.1) == 0
    assert min(wrong(0.05), wrong(0.2), wrong(0.1, priority=np.arange(400))) > 0


@pytest.mark.parametrize("name", ["float32 product", "faiss", "PyTorch"])
def test_peers(tmp_path, name):
    row = pairs.rows("cpu")[1].shrunk()
    peer = next(each for each in row.contenders if each.name == name)
    pytest.importorskip(peer.module)
    record = {
        k: v for part in Bench(SPACE, 0, tmp_path).measure(row, peer) for k, v in part.items()
    }
    assert record.get("wrong") == (None if name == "float32 product" else 0)


def test_the_cone_is_as_narrow_as_stated():
    assert anisotropy(anisotropic(SPACE, 400, 384)) == pytest.approx(0.75, abs=0.03)
