"""The benchmark's checks catch wrong answers, and its harness keeps what it has measured."""

import json
import os
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

from benchmarks import datasets, machine, measure, reference
from benchmarks.__main__ import main
from benchmarks.families import dbscan, kmeans, neighbors
from benchmarks.labels import disagreement
from benchmarks.results import ResultsFile
from benchmarks.rows import Contender
from benchmarks.supervisor import Supervisor
from benchmarks.workspace import HostWorkspace, TorchWorkspace, to_host

EPS = 0.015


@pytest.fixture(params=["numpy", "torch"])
def space(request):
    pytest.importorskip(request.param)
    space = HostWorkspace() if request.param == "numpy" else TorchWorkspace("cpu")
    space.tile = 2**19
    return space


@pytest.fixture
def X(space):
    return datasets.blobs(space, 2000, 2)


def test_reference_is_exact_far_from_its_origin(space):
    points = np.random.default_rng(0).normal(size=(70_000, 3)) + 1e7
    points[0] = 0
    expected = np.sort(cdist(points[:9], points, "sqeuclidean"), axis=1)[:, :4]
    points = space.asarray(points)
    found = reference.nearest_squared(space, points[:9], points, 4)
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_embeddings_have_the_distances_of_real_headlines(space):
    X = datasets.embeddings(space, 10_000, 384)
    k_distances = np.sqrt(reference.nearest_squared(space, X[:300], X, 10)[:, -1])
    found = np.percentile(k_distances, [30, 60, 90])
    np.testing.assert_allclose(found, [1.035, 1.086, 1.142], rtol=0.03)


@pytest.mark.parametrize("step", [1, 3], ids=["all", "sample"])
def test_dbscan_check_catches_each_kind_of_fault(space, X, step):
    model = DBSCAN(EPS, min_samples=dbscan.MIN_SAMPLES, algorithm="kd_tree").fit(to_host(X))
    labels, core = model.labels_, model.core_sample_indices_
    checked = np.arange(0, len(X), step)
    check = dbscan.Definition(space, X, EPS**2, checked)
    assert check({"labels": labels, "core_rows": core})["wrong"] == 0
    assert check({"labels": np.where(labels < 0, -1, labels.max() - labels)})["wrong"] == 0

    a_core = np.intersect1d(checked, core)[0]
    a_border = np.setdiff1d(checked[labels[checked] >= 0], core)[0]
    a_noise = checked[labels[checked] < 0][0]
    for row, label in [(a_core, -1), (a_core, 999), (a_border, -1), (a_border, 999), (a_noise, 0)]:
        spoiled = labels.copy()
        spoiled[row] = label
        assert check({"labels": spoiled})["wrong"] > 0, (row, label)
    assert check({"labels": labels, "core_rows": core[core != a_core]})["wrong"] == 1
    if step == 1:
        assert check({"labels": np.where(labels == 1, 0, labels)})["wrong"] > 0


def test_kmeans_check_counts_rows_at_another_centre(space, X):
    centers = to_host(X[:7])
    labels = cdist(to_host(X), centers).argmin(axis=1)
    answer = {"labels": labels, "centers": centers, "iterations": 1}
    assert kmeans.check(space, X, answer)["wrong"] == 0
    labels[[0, 1, 6]] = -1, 2, 7
    assert kmeans.check(space, X, answer)["wrong"] == 3


def test_neighbors_check_counts_rows_with_a_wrong_neighbor(space, X):
    order = np.argsort(cdist(to_host(X), to_host(X)), axis=1)
    found = order[:, :5].copy()
    assert neighbors.check(space, X, 5, {"neighbors": found})["wrong"] == 0
    found[:3, 4] = order[0, 5], order[1, 3], -1
    assert neighbors.check(space, X, 5, {"neighbors": found})["wrong"] == 3


@pytest.mark.parametrize(
    ("other", "expected"),
    [([5, 5, 5, 2, 2, -1], 0), ([0, 0, 0, 0, 0, -1], 2), ([0, 0, 1, 2, 2, 3], 2), ([-1] * 6, 5)],
)
def test_disagreement_ignores_only_the_numbering(other, expected):
    assert disagreement(np.array([0, 0, 0, 1, 1, -1]), np.array(other)) == expected


def crash(X, **arguments):
    os._exit(7)


def fail(X, **arguments):
    raise ValueError("planted")


def hang(X, **arguments):
    time.sleep(60)


@pytest.mark.parametrize(
    ("flags", "kernel"),
    [("fma avx2 avx512f", "Haswell"), ("avx512f avx512bw avx512dq avx512vl", "SkylakeX")],
)
def test_contenders_get_the_widest_kernels_of_blas(monkeypatch, flags, kernel):
    monkeypatch.setattr(machine, "_cpu_info", lambda _: flags)
    assert machine.blas_settings() == {"OPENBLAS_CORETYPE": kernel}


def test_a_crash_error_or_hang_costs_only_its_own_figure(tmp_path):
    row = dbscan.rows("cpu")[0].shrunk().shrunk()
    with closing(Supervisor("cpu", 0.01, 60, tmp_path)) as supervisor:

        def status(contender):
            return list(supervisor.measure(row, contender))[-1]["status"]

        assert "died with code 7" in status(Contender("peer", "os", crash))
        assert status(Contender("peer", "os", fail)) == "failed: ValueError: planted"
        assert status(row.contenders[1]) == "ok"
        supervisor.timeout = 0.3
        assert "no answer" in status(Contender("peer", "os", hang))


def test_each_contender_gets_the_allocator_of_its_own_import(monkeypatch, tmp_path):
    installed = ["pool"]
    cuda = SimpleNamespace(set_allocator=installed.append, get_allocator=lambda: installed[-1])
    cupy = SimpleNamespace(
        cuda=cuda, get_default_memory_pool=lambda: SimpleNamespace(malloc="pool")
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    (tmp_path / "like_cuml.py").write_text("import cupy; cupy.cuda.set_allocator('rmm')")
    monkeypatch.syspath_prepend(tmp_path)
    for module, allocator in 2 * [("like_cuml", "rmm"), ("json", "pool")]:
        measure._import_with_own_allocator("cuda", module)
        assert installed[-1] == allocator


def test_results_of_other_hardware_are_not_mixed(tmp_path):
    path = tmp_path / "results.json"
    ResultsFile(path, {"gpu": "A", "cpu": "C"}).add("row", "peer", {"status": "ok"})
    with pytest.raises(ValueError, match="figures of A, not B"):
        ResultsFile(path, {"gpu": "B", "cpu": "C"})


def test_harness_merges_rows_into_its_file(tmp_path, capsys):
    path = tmp_path / "results.json"
    common = ["--device=cpu", "--quick", "--budget=0.01", "--commit=abc", f"--output={path}"]
    assert main([*common, "--rows", "x384/eps60", "--contenders", "gpuclust", "scikit"]) == 0
    assert main([*common, "--rows", "knn/embeddings-50k", "--no-peers"]) == 0

    results = json.loads(path.read_text())
    assert (results["gpu"], results["commit"]) == (None, "abc")
    first, second = results["rows"].values()
    assert (first["gpuclust"]["wrong"], first["scikit-learn"]["differs"]) == (0, 0)
    assert second["gpuclust"]["seconds"] > 0
    capsys.readouterr()
    main([f"--table={path}"])
    assert "scikit-learn" in capsys.readouterr().out
