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

# Which traversal an input takes differs between the back ends.
ON_CPU = {name: case for name, case in small_cases.cases("cpu").items() if "traversal" not in name}
ON_CPU |= {
    f"large-{name}": case
    for name, case in large_input.cases(np, "cpu", (9, 20, 256), (4, 500, 64)).items()
}


@pytest.mark.parametrize("name", ON_CPU)
def test_case_holds_on_the_cpu(name):
    ON_CPU[name]()


@pytest.mark.parametrize("name", small_cases.INPUTS)
def test_each_input_takes_the_traversal_that_it_stands_for(emulator, name):
    emulator()
    small_cases.traversal(name, "cuda")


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
