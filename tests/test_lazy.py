"""Imports that run while a file is loaded, or not at all."""

import subprocess
import sys
from importlib import import_module

import pytest

from gpuclust import lazy


def test_expected_modules_are_loaded_after_the_block_and_a_failure_waits(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with lazy.expecting("gpuclust.absent", "colorsys"), lazy.importing_meanwhile():
        pass
    assert "colorsys" in sys.modules


@pytest.mark.parametrize(
    ("statement", "is_loaded"),
    [("import slow.part", False), ("from slow.part import VALUE; assert VALUE == 7", True)],
)
def test_a_postponed_import_waits_until_a_name_is_read(monkeypatch, tmp_path, statement, is_loaded):
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow" / "part.py").write_text("VALUE = 7")
    (tmp_path / "slow" / "user.py").write_text(statement)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    lazy.postpone_import("slow.part", importer="slow.user")
    try:
        import_module("slow.user")
        assert ("slow.part" in sys.modules) == is_loaded
        assert vars(import_module("slow.part"))["VALUE"] == 7
    finally:
        for name in ("slow", "slow.part", "slow.user"):
            sys.modules.pop(name, None)


def test_clustering_a_file_on_the_cpu_loads_neither_statistics_nor_the_cuda_back_end(tmp_path):
    (path := tmp_path / "in.csv").write_text("x,y\n0.5,1\n0.6,1\n7.5,3\n7.6,3\n")
    code = """if True:
        import atexit, sys
        atexit.register(lambda: print(*sys.modules))
        from gpuclust.cli.main import console
        console()"""
    options = ["cluster", path, "-a", "kmeans", "-k", "2", "--device", "cpu"]
    command = [sys.executable, "-c", code, *options]
    loaded = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "sklearn.base" in loaded
    assert not {"scipy.stats", "gpuclust.backend.cuda.backend"} & {*loaded}
