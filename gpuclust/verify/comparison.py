"""Runs cases on a device and on the reference, and describes how their results differ."""

import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend.budget import memory_budget
from gpuclust.verify.cases import CASES, Case, Results

# Ample for every case. It keeps the user's own budget from changing which kernels run.
_BUDGET = "4GB"


class Verdict(NamedTuple):
    """For each variant of an algorithm, what went wrong, or an empty string."""

    faults: dict[str, str]
    seconds: float


def check_algorithms(algorithms: list[str], device: str, jobs: int) -> Iterator[Verdict]:
    """Check these in `jobs` processes, since a first run is mostly compilation. 1 is this one."""
    checks = (joblib.delayed(check_algorithm)(algorithm, device) for algorithm in algorithms)
    return joblib.Parallel(jobs, return_as="generator", batch_size=1)(checks)


def check_algorithm(algorithm: str, device: str) -> Verdict:
    """Check every variant of an algorithm in `CASES`."""
    start = time.monotonic()
    faults = {variant: check(case, device) for variant, case in CASES[algorithm].items()}
    return Verdict(faults, time.monotonic() - start)


def check(case: Case, device: str) -> str:
    """Return what is wrong with a case on this device, or an empty string."""
    try:
        return difference(results(case, device), results(case, "reference"), case.tolerance)
    except Exception as error:  # whatever it is, it is a finding, and the other cases still count
        return f"{type(error).__name__}: {error}"


def results(case: Case, device: str) -> Results:
    """Run a case."""
    with warnings.catch_warnings(), memory_budget(_BUDGET):
        warnings.simplefilter("ignore", ConvergenceWarning)
        return case.run(device)


def difference(found: Results, expected: Results, tolerance: float) -> str:
    """Describe the first result that differs, or return an empty string."""
    for name in expected:
        if fault := _array_difference(found[name], expected[name], tolerance):
            return f"{name}: {fault}"
    return ""


def _array_difference(found: Any, expected: Any, tolerance: float) -> str:
    found, expected = np.atleast_1d(found, expected)
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return f"{found.dtype} {found.shape}, and the reference {expected.dtype} {expected.shape}"
    # No case has NaN for an answer, and it is what unwritten memory often holds.
    wrong = ~np.isclose(found, expected, rtol=tolerance, atol=0)
    if not wrong.any():
        return ""
    first = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"{wrong.sum():,} of {wrong.size:,} values differ. At {list(first)} the device has "
        f"{found[first]}, and the reference {expected[first]}"
    )
