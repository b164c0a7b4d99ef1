"""The cases of `gpuclust verify`, as compute-sanitizer needs them run.

`python -m tests.gpu_check.small_cases [NAME ...]` runs those whose name contains a NAME.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from gpuclust.verify.cases import CASES
from gpuclust.verify.comparison import check
from tests.gpu_check.cases import run_cases

PROCESSES = 2
NAMED = {
    f"{algorithm}/{variant}": case
    for algorithm, variants in CASES.items()
    for variant, case in variants.items()
}


def require_agreement(name):
    fault = check(NAMED[name], "cuda")
    assert not fault, fault


def run_share(names):
    import cupy

    # A pool would hide an overrun inside one of its large blocks from memcheck.
    cupy.cuda.set_allocator(None)
    return run_cases({name: partial(require_agreement, name) for name in names}, [])


if __name__ == "__main__":
    # Most of the time goes to compiling, and the sanitizer follows child processes.
    chosen = [name for name in NAMED if any(part in name for part in sys.argv[1:] or [""])]
    shares = [chosen[i::PROCESSES] for i in range(PROCESSES) if chosen[i:]]
    with ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
        sys.exit(max(pool.map(run_share, shares), default=1))
