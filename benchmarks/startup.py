"""Time the import, each feature's first call ever, and its first call in a later process.

With --estimates, set the work by which `device="auto"` chooses beside the time on the CPU instead.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks import table
from benchmarks.sweep import inputs
from benchmarks.sweep.features import FEATURES
from gpuclust.execution import selection

_IMPORT = "import time; t = time.perf_counter(); import gpuclust; print(time.perf_counter() - t)"
# The eps of some features takes a search to choose, so the clock starts before that.
_FIRST_CALL = """
import time
from benchmarks.sweep import features, inputs
X, start = inputs.generate("blobs", 3000, {width}), time.perf_counter()
features.FEATURES[{name!r}].calls(X, {device!r})[0](X)
print(time.perf_counter() - start)
"""
_WIDTHS = (3, 100)


def _in_new_process(program: str, cache: str) -> str:
    caches = dict.fromkeys(("NUMBA_CACHE_DIR", "GPUCLUST_CACHE_DIR", "CUPY_CACHE_DIR"), cache)
    command = [sys.executable, "-W", "ignore", "-c", program]
    return table.duration(float(subprocess.check_output(command, env=os.environ | caches)))


def _first_calls(name: str, device: str) -> str:
    cells = []
    for width in _WIDTHS:
        with TemporaryDirectory() as cache:
            program = _FIRST_CALL.format(name=name, width=width, device=device)
            cells.append(
                f"{_in_new_process(program, cache)}, then {_in_new_process(program, cache)}"
            )
    return "".join(
        f"{f'{width} columns: {cell}':36}" for width, cell in zip(_WIDTHS, cells, strict=True)
    )


def _estimates(name: str) -> str:
    """Return, for some widths, the estimate over the CPU time of all cores."""
    cells = []
    for kind, width in (("blobs", 2), ("blobs", 17), ("blobs", 384), ("sparse", 1536)):
        if kind != "sparse" or FEATURES[name].takes_sparse:
            X = inputs.generate(kind, 3 * FEATURES[name].usual_rows(width), width)
            call, given = FEATURES[name].calls(X, "cpu")[0], inputs.as_given(kind, X)
            call(given)
            with mock.patch.object(
                selection, "select_backend", wraps=selection.select_backend
            ) as seen:
                start = time.process_time()
                call(given)
                took = time.process_time() - start
            work = max(asked.args[1] for asked in seen.call_args_list)
            cells.append(f"{kind} x {width}: {work / took:5.2f}")
    return "    ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--estimates", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if not options.estimates:
        print(f"{'import':17}{_in_new_process(_IMPORT, '')}")
    for name in options.features:
        line = _estimates(name) if options.estimates else _first_calls(name, options.device)
        print(f"{name:17}{line}".rstrip(), flush=True)


if __name__ == "__main__":
    main()
