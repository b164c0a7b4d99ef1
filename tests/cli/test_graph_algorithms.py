"""The command's flags reach Leiden and spectral clustering."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gpuclust.cli.main import main

X, GROUPS = make_blobs(90, centers=20 * np.eye(3), random_state=0)


@pytest.fixture(autouse=True)
def points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("leiden --resolution 0.2 --n-neighbors 12", "resolution=0.2, n_neighbors=12"),
        ("spectral -k 3", "affinity=nearest_neighbors"),
        ("spectral -k 3 --gamma 0.1 --assign-labels cluster_qr", "affinity=rbf"),
    ],
)
def test_finds_separate_groups(capsys, options, shown):
    assert main(f"cluster X.npy -o labels.npy --device cpu -a {options}".split()) == 0
    assert adjusted_rand_score(GROUPS, np.load("labels.npy")) == 1
    assert shown in capsys.readouterr().out


def test_a_saved_leiden_model_labels_its_rows_again():
    assert main(["cluster", "X.npy", "-a", "leiden", "-o", "fit.npy", "--save", "m.gpuclust"]) == 0
    assert main(["predict", "m.gpuclust", "X.npy", "-o", "again.npy"]) == 0
    assert (np.load("fit.npy") == np.load("again.npy")).all()
