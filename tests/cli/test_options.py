"""Groups of options, and the estimator that `cluster` builds from them."""

import argparse
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import gpuclust
from gpuclust.cli import cluster


def parsed(line):
    parser = argparse.ArgumentParser()
    cluster.Options.declare(parser)
    return cluster.Options.parse(vars(parser.parse_args(line.split())))


def test_options_arrive_typed_and_frozen_in_their_groups():
    options = parsed("rows.csv -a kmeans -k 3 --tol 0 --no-header --center")
    assert options.input.file == Path("rows.csv")
    assert type(options.parameters.tol) is float
    assert [*options.given()] == ["file", "header", "center", "algorithm", "n_clusters", "tol"]
    with pytest.raises(FrozenInstanceError):
        options.parameters.tol = 1


def test_the_only_estimator_is_built_with_the_chosen_eps(cli, monkeypatch):
    built = []

    class Watched(gpuclust.DBSCAN):
        def __init__(self, **keywords):
            built.append(keywords["eps"])
            super().__init__(**keywords)

    monkeypatch.setattr(gpuclust, "DBSCAN", Watched)
    np.save("rows.npy", make_blobs(200, cluster_std=0.2, random_state=0)[0])
    fields = cli("cluster rows.npy -a dbscan --eps auto --scale none").fields
    assert built == [pytest.approx(float(fields["auto"].split()[1]))]
