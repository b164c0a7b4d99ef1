"""`gpuclust verify` passes on sound devices, launches every kernel, and catches what is broken."""

import os
from functools import cache

import numpy as np
import pytest

from gpuclust.backend.cuda import discovery, sources
from gpuclust.verify import comparison
from gpuclust.verify.cases import CASES, INPUTS, Case
from gpuclust.verify.comparison import results

remembered = cache(results)


@pytest.fixture(autouse=True)
def reference_once(monkeypatch):
    """The reference takes most of the time, and gives every test the same answers."""

    def run(case, device):
        return (remembered if device == "reference" else results)(case, device)

    monkeypatch.setattr(comparison, "results", run)


@pytest.fixture
def only(monkeypatch):
    """A function that makes the algorithm "only" of these cases."""
    return lambda **cases: monkeypatch.setitem(CASES, "only", cases)


def test_the_cpu_agrees(cli):
    outcome = cli("verify --device cpu --jobs 1")
    assert (outcome.status, outcome.err) == (0, ""), outcome.out
    assert [line.split()[:2] for line in outcome.out.splitlines()[3:-1]] == [
        [algorithm, "ok"] for algorithm in CASES
    ]


def test_the_emulated_card_agrees_and_launches_every_kernel(cli, emulator):
    counters = emulator("sm_89", 1, fresh=True).counters
    outcome = cli("verify --jobs 1")
    assert outcome.status == 0, outcome.out
    assert "compute capability 8.9" in outcome.out and "on cuda:0" in outcome.out
    kernels = [name for name, struct in sources.declarations().items() if struct.threads]
    assert [name for name in kernels if sources.entry_name(name) not in counters.launches] == []


@pytest.mark.gpu
def test_the_gpu_agrees(cli):
    outcome = cli("verify dbscan --jobs 1")
    assert outcome.status == 0, outcome.out


@pytest.mark.parametrize(("name", "p"), [("tree", 2), ("product", 2), ("difference", 1)])
def test_each_input_takes_the_traversal_of_its_name(backend, name, p):
    rows = INPUTS[name]
    chosen = backend.search.build_index(backend.asarray(rows.make(rows.n)), p).name
    assert {"int8": "product"}.get(chosen, chosen) == name  # which of them depends on the processor


def test_a_bug_in_a_kernel_is_caught(cli, emulator, monkeypatch, only):
    """The bug asks one neighbour too many of a core point."""
    files, path = dict(sources.files()), "density/within.cuh"
    assert "] = row.sum >= enough" in files[path]
    files[path] = files[path].replace("= row.sum >= enough", "= row.sum > enough")
    monkeypatch.setattr(sources, "files", lambda: files)
    emulator(fresh=True)
    only(matrix=CASES["dbscan"]["matrix"], narrow=CASES["kmeans"]["narrow"])
    outcome = cli("verify only")
    assert outcome.status == 1 and "1 of 2 cases failed on cuda:0" in outcome.err
    assert "FAILED" in outcome.out and "matrix: labels_: " in outcome.out


def test_a_case_that_raises_fails_and_the_others_still_run(cli, only):
    only(raises=Case(lambda device: 1 / 0), differs=Case(lambda device: {"n": len(device)}))
    outcome = cli("verify only --device cpu")
    assert outcome.status == 1 and "2 of 2 cases" in outcome.err
    assert "ZeroDivisionError" in outcome.out and "has 3, and the reference 9" in outcome.out


def test_a_process_that_dies_fails_the_run(cli, monkeypatch):
    monkeypatch.setattr(comparison, "check_algorithm", lambda *arguments: os._exit(1))
    outcome = cli("verify kmeans mixture --device cpu --jobs 2")
    assert outcome.status == 1 and "crashed" in outcome.err


def test_without_a_gpu_the_default_is_an_error(cli, monkeypatch):
    def missing():
        raise ImportError(name="cupy")

    monkeypatch.setattr(discovery, "import_cupy", missing)
    monkeypatch.setenv("GPUCLUST_DEVICE", "cpu")
    outcome = cli("verify")
    assert outcome.status == 1 and "--device cpu" in outcome.err and "agree" not in outcome.out


@pytest.mark.parametrize(
    "line", ["--device auto", "--device reference", "--device cuda:x", "--jobs 0", "kmean"]
)
def test_bad_arguments_are_refused(cli, line):
    outcome = cli(f"verify {line}")
    assert outcome.status == 1 and line.split()[-1] in outcome.err


@pytest.mark.parametrize(
    ("found", "tolerance", "differs"),
    [
        ([1.0, np.inf], 0, False),
        ([1 + 2.0**-52, np.inf], 0, True),
        ([1 + 2.0**-52, np.inf], 1e-9, False),
        ([np.nan, np.inf], 1e-9, True),
        ([1.0, 1e308], 1e-9, True),
        (np.float32([1, np.inf]), 1e-9, True),
        ([1.0], 0, True),
    ],
)
def test_what_counts_as_a_difference(found, tolerance, differs):
    assert bool(comparison.difference({"x": found}, {"x": [1.0, np.inf]}, tolerance)) == differs
