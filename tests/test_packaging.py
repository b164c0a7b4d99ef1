import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = "from setuptools import build_meta; build_meta.build_wheel('.')"
USE = """
import gpuclust, sys
assert gpuclust.metrics.rand_score and gpuclust.tuning.choose_k
from gpuclust.backend.cuda import sources
from gpuclust.cli.main import main
assert gpuclust.__file__.startswith(sys.argv[1])
assert gpuclust.pairwise_distances([[0, 0]], [[3, 4]], device="cpu") == 5
print(*sources.files())
"""


def test_a_wheel_runs_outside_the_checkout_and_finds_its_kernels(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("gpuclust", "kernels"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    subprocess.run([sys.executable, "-c", BUILD], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    shutil.rmtree(source)

    modules = {path.relative_to(ROOT) for path in ROOT.glob("gpuclust/**/*.py")}
    assert {path.relative_to(site) for path in site.rglob("*.py")} == modules
    assert not list(site.rglob("__pycache__"))
    printed = subprocess.check_output(
        [sys.executable, "-c", USE, str(site)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert printed.split() == sorted(
        str(path.relative_to(ROOT / "kernels")) for path in ROOT.glob("kernels/**/*.cu*")
    )
