"""The GPU script survives its steps' failures, and its cases expect the right answers."""

import math
import sys
from itertools import takewhile

import numpy as np
import pytest

from benchmarks.families import all_rows
from tests.gpu_check import large_input, small_cases
from tests.gpu_check.__main__ import Step, run_all, steps
from tests.gpu_check.cases import run_cases

LARGE = large_input.cases(np, "cpu", (9, 20, 256), (4, 500, 64))


@pytest.mark.parametrize("name", LARGE)
def test_a_large_case_holds_at_a_small_size_on_the_cpu(name):
    LARGE[name]()


def test_the_sanitizer_runs_the_cases_of_verify(emulator):
    counters = emulator().counters
    small_cases.require_agreement("dbscan/matrix")
    assert counters.launches["run_MatrixSearch"]


def test_the_benchmark_step_names_only_rows_that_exist(tmp_path):
    command = steps(tmp_path)["benchmarks"].command
    parts = takewhile(
        lambda word: not word.startswith("--"), command[command.index("--rows") + 1 :]
    )
    names = " ".join(row.name for row in all_rows("cuda"))
    assert [part for part in parts if part not in names] == []


@pytest.mark.parametrize("shape", [large_input.WIDE, large_input.TALL])
def test_last_large_group_lies_beyond_32_bits(shape):
    groups, *group = shape
    assert (groups - 1) * math.prod(group) > 2**31


def test_cases_carry_on_past_a_failure():
    ran = []
    assert run_cases({"bad": lambda: 1 / 0, "good": lambda: ran.append(1)}, []) == 1
    assert ran


def test_steps_carry_on_past_failure_hang_and_missing_tool(tmp_path):
    python = [sys.executable, "-c"]
    chosen = {
        "last": Step([*python, "print('reached')"], 60, alone=True),
        "fails": Step([*python, "raise SystemExit(3)"], 60),
        "hangs": Step([*python, "import time; time.sleep(60)"], 0.3),
        "absent": Step(["no-such-tool"], 60),
    }
    verdicts = {name: outcome.verdict for name, outcome in run_all(chosen, tmp_path, None).items()}
    assert verdicts == {
        "last": "passed",
        "fails": "FAILED with status 3",
        "hangs": "FAILED: over 0.3 s",
        "absent": "not run: no-such-tool is missing",
    }
    assert (tmp_path / "last.log").read_text() == "reached\n"
