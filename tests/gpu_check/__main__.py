"""Run the checks that need a real GPU, carrying on past failures. Needs no network.

The correctness steps run side by side; the benchmarks follow, with the GPU to themselves. Each step
writes a log to the output folder. The exit status is 0 only if every chosen step ran and passed.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PTX_TESTS = "tests/backend/cuda/test_ptx.py"

_running = set()


class Step(NamedTuple):
    command: list[str]
    seconds: float
    alone: bool = False


class Outcome(NamedTuple):
    verdict: str
    seconds: float = 0.0


def steps(output):
    python = [sys.executable, "-m"]
    pytest = [*python, "pytest", "-m", "gpu", "-q", "-ra", "--tb=short", "-p", "no:cacheprovider"]
    if find_spec("pytest_timeout"):
        # A signal cannot interrupt a wait for a hung kernel; ending the worker can.
        pytest += ["--timeout=90", "--timeout-method=thread"]
    workers = min(10, max(1, (os.cpu_count() or 1) - 5))
    # CuPy raises on a failed API call, and probes with calls that are meant to fail.
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", "--report-api-errors=no"]
    sanitizer += ["--print-limit=20", "--show-backtrace=device", "--target-processes=all"]
    small = [*python, "tests.gpu_check.small_cases"]
    # Our kernels are all named run_*; races inside CuPy's are not ours to judge.
    racecheck = ["--tool=racecheck", "--kernel-name", "kns=run_"]
    quick = ["--device=cuda", "--quick", "--no-peers", "--budget=0.2", "--timeout=40"]
    quick += ["--rows", "eps60", "k64-given", "k4096-given", "knn", "silhouette", "diag", "umap"]
    quick += [f"--output={output / 'benchmarks.json'}"]
    return {
        "ptx": Step([*pytest, "-n0", PTX_TESTS], 120),
        "suite": Step([*pytest, f"-n{workers}", f"--ignore={PTX_TESTS}"], 300),
        "verify": Step([*python, "gpuclust", "verify", "--jobs=2"], 240),
        "memcheck": Step([*sanitizer, "--tool=memcheck", *small], 240),
        "racecheck": Step([*sanitizer, *racecheck, *small], 240),
        "large": Step([*python, "tests.gpu_check.large_input"], 180),
        "benchmarks": Step([*python, "benchmarks", *quick], 120, alone=True),
    }


def run(step, log, seconds):
    """Run a step in a process group of its own, so that the limit ends its children too."""
    tool = shutil.which(step.command[0]) or shutil.which(f"/usr/local/cuda/bin/{step.command[0]}")
    if tool is None:
        return Outcome(f"not run: {step.command[0]} is missing")
    start = time.monotonic()
    with log.open("w") as file:
        process = subprocess.Popen(
            [tool, *step.command[1:]],
            cwd=ROOT,
            env={"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", **os.environ},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    _running.add(process)
    try:
        code = process.wait(seconds)
        verdict = "passed" if code == 0 else f"FAILED with status {code}"
    except subprocess.TimeoutExpired:
        verdict = f"FAILED: over {seconds:g} s"
        _signal(process, signal.SIGINT)  # lets pytest print the failures that it has so far
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
    _signal(process, signal.SIGKILL)
    _running.remove(process)
    print(f"{log.stem}: {verdict}", flush=True)
    return Outcome(verdict, time.monotonic() - start)


def _signal(process, number):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def run_all(chosen, output, limit):
    """Return each step's outcome. `limit` replaces the steps' own limits unless it is None."""

    def one(name):
        return run(chosen[name], output / f"{name}.log", limit or chosen[name].seconds)

    together = [name for name, step in chosen.items() if not step.alone]
    with ThreadPoolExecutor(len(chosen)) as pool:
        try:
            outcomes = dict(zip(together, pool.map(one, together), strict=True))
            return outcomes | {name: one(name) for name in chosen if name not in outcomes}
        finally:
            for process in list(_running):  # Ctrl-C does not reach other process groups
                _signal(process, signal.SIGKILL)


def report(outcomes, output):
    """Print the end of each failed step's log, then the summary."""
    summary = []
    for name, (verdict, seconds) in outcomes.items():
        lines = []
        if not verdict.startswith("not run"):
            lines = (output / f"{name}.log").read_text(errors="replace").strip().splitlines()
        if verdict.startswith("FAILED"):
            print(f"\n--- {name}.log", *(line[:160] for line in lines[-14:]), sep="\n")
        summary.append(f"{name:<11}{seconds:4.0f} s  {verdict:<22} {''.join(lines[-1:])[:80]}\n")
    (output / "summary.txt").write_text("".join(summary))
    print(f"\nLogs are in {output}\n\n{''.join(summary)}", end="")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu_check", description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"{', '.join(steps(ROOT))} (default: all)")
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "gpu_check")
    parser.add_argument("--limit", type=float, help="seconds for each step, instead of its own")
    options = parser.parse_args()
    output = options.output.resolve()
    known = steps(output)
    if unknown := set(options.steps) - set(known):
        parser.error(f"no step is called {', '.join(unknown)}: choose from {', '.join(known)}")
    # Without this the test steps would pass by skipping everything.
    probe = [sys.executable, "-c", "import cupy; cupy.cuda.runtime.getDeviceCount()"]
    if (found := subprocess.run(probe, capture_output=True, text=True)).returncode:
        parser.error(f"CuPy finds no GPU: {''.join(found.stderr.splitlines()[-1:])}")
    output.mkdir(parents=True, exist_ok=True)
    outcomes = run_all(
        {name: known[name] for name in options.steps or known}, output, options.limit
    )
    report(outcomes, output)
    return int(any(outcome.verdict != "passed" for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
