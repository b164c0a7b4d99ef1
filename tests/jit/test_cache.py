"""The disk cache of compiled loops, seen from fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpuclust

SEARCH = """
import numpy as np
from gpuclust.backend.cpu.density import neighborhoods
from gpuclust.backend.cpu.distances import exact
from gpuclust.backend.cpu.search import tiles

for dtype, writeable in (np.float32, True), (np.float64, False):
    X = np.array([[0], [3]], dtype)
    X.flags.writeable = writeable
    dense = neighborhoods(tiles.Differences(X, 2), 9).core_points(np.ones(2, np.int64), 2)
loops = tiles.scan_tile, exact.fill_squares
print(dense.all(), sum(len(loop.stats.cache_misses) for loop in loops))
"""


@pytest.fixture
def package(tmp_path):
    source = Path(gpuclust.__file__).parent
    copy = shutil.copytree(source, tmp_path / "gpuclust", ignore=lambda *_: ["__pycache__"])
    (copy / "__init__.py").write_text("")  # spares each process the import of scikit-learn
    return copy


def search(package, **variables):
    """Return whether the pair was found, and how many loops had to be compiled."""
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-B", "-c", SEARCH]
    output = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    found, compiled = output.split()
    return found == "True", int(compiled)


def test_the_cache_serves_later_processes_until_an_inlined_file_changes(package):
    assert search(package) == (True, 2)
    assert search(package) == (True, 0)
    reducers = package / "backend/cpu/search/counting.py"
    reducers.write_text(reducers.read_text().replace("(self, i, j, j + 1)", "(self, i, j, j)"))
    assert search(package) == (False, 2)


def test_no_folder_needs_to_be_writable(package):
    # Unlike permissions, a file in the way stops root too.
    for folder in ("search", "distances"):
        obstacle = package / "backend/cpu" / folder / "__pycache__"
        obstacle.touch()
    assert search(package, HOME=str(obstacle), XDG_CACHE_HOME=str(obstacle)) == (True, 2)


LOOP = """
import json, sys
from gpuclust.jit.compiler import compiled

@compiled
def twice(x):
    return 2 * x

print(twice(json.loads(sys.argv[1])), len(twice.stats.cache_misses))
"""


@pytest.fixture
def twice(package):
    """A function that doubles a number in a new process, and tells how often that compiled."""
    folder = package.parent
    (folder / "loop.py").write_text(LOOP)

    def run(number, before=""):
        code = f"{before}\nimport loop"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
        command = [sys.executable, "-B", "-c", code, str(number)]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()

    return run


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_truncated_cache_is_rebuilt(twice, tmp_path, pattern):
    twice(2)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:40])
    assert [twice(2), twice(2)] == [["4", "1"], ["4", "0"]]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_neither_stops_a_loop_nor_swaps_its_code(twice, tmp_path):
    twice(2)
    (index,) = tmp_path.rglob("*.nbi")
    limit = index.stat().st_size + 500  # room for a new index, but not for the code that it names
    index.unlink()
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    assert twice(0.25, before=full) == ["0.5", "1"]
    assert index.exists()
    assert twice(0.25) == ["0.5", "1"]


def test_loops_of_earlier_sources_are_deleted(twice, tmp_path):
    twice(2)
    earlier = set(tmp_path.rglob("*.nb[ic]"))
    foreign = next(iter(earlier)).with_name("other.loop-5.py311.nbi")
    foreign.touch()
    (tmp_path / "loop.py").write_text(LOOP + "# an edit\n")
    twice(2)
    now = set(tmp_path.rglob("*.nb[ic]"))
    assert len(now) == 3 and foreign in now and not now & earlier
