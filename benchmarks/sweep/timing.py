"""Times one case beside its peer, and sums many up."""

import math
import subprocess
import sys
import time
from functools import partial
from typing import Any, NamedTuple

from benchmarks import memory, table
from benchmarks.rows import Record
from benchmarks.sweep.features import Call

_COST_OF_CALL = 0.003
"""Seconds. So much either way is the cost of a call, not of its work."""
_IDLE = 0.12
"""Seconds for which OpenBLAS's threads spin after a product, on cores that the other side needs."""
_PATIENCE = 0.1
"""A peer that takes more seconds, and twice our time, sits out the larger sizes."""


class Case(NamedTuple):
    """Our call, the peer's if there is one, and the argument of both."""

    ours: Call
    theirs: Call | None
    given: Any


def in_processes(command: str, script: str, folder: str, device: str) -> Case:
    """Return the case of a command of gpuclust, beside a peer's script if any, in `folder`."""

    def run(arguments: list[str], _: None) -> None:
        done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode(errors="replace"))

    ours = partial(run, ["-m", "gpuclust", *command.split(), "--device", device])
    return Case(ours, partial(run, ["-c", script]) if script else None, None)


class Result(NamedTuple):
    """`peer` is NaN if the peer was not timed, and `growth` is the power of the rows."""

    feature: str
    kind: str
    shape: tuple[int, ...]
    own: float
    peer: float
    growth: float
    peak_bytes: int

    def __str__(self) -> str:
        name = f"{self.feature:<17}{self.kind:<11}{self.shape[0]:>7} x {self.shape[1]:<5}"
        peer = f"{table.duration(self.peer):>10}{self.peer / self.own:8.2f}x"
        times = f"{table.duration(self.own):>10}{peer if self.peer > 0 else '':19}"
        growth = f"  n^{self.growth:.1f}" if math.isfinite(self.growth) else ""
        return f"{name}{times}{self.peak_bytes / 1e6:7.0f} MB{growth}"


class Series:
    """One feature on one kind of input, at growing sizes."""

    def __init__(self, feature: str, kind: str, device: str) -> None:
        self._feature, self._kind, self._device = feature, kind, device
        self._with_peer = True
        self.results: list[Result] = []

    def add(self, shape: tuple[int, ...], case: Case) -> None:
        """Time the next size and print it."""
        record: Record = {}
        with memory.watch(self._device, record):
            own = _seconds(case.ours, case.given, warm_up=not self.results)
        peer = _seconds(case.theirs, case.given) if case.theirs and self._with_peer else math.nan
        if own > peer:
            time.sleep(_IDLE)
            own = min(own, _seconds(case.ours, case.given))
        self._with_peer &= not peer > max(_PATIENCE, 2 * own)
        last = self.results[-1] if self.results else None
        growth = math.log(own / last.own, shape[0] / last.shape[0]) if last else math.nan
        figures = own, peer, growth, record.get("peak_bytes", 0)
        self.results.append(Result(self._feature, self._kind, shape, *figures))
        print(self.results[-1], flush=True)


def summary(all_series: list[Series]) -> str:
    """List the losses, worst first."""
    results = [result for series in all_series for result in series.results]
    compared = [result for result in results if result.own > 0 and result.peer > 0]
    losses = [result for result in compared if result.own - result.peer > _COST_OF_CALL]
    losses.sort(key=lambda result: result.peer / result.own)
    head = f"{len(results)} cases, {len(compared)} beside a peer, {len(losses)} over 3 ms slower"
    return "\n".join(["", head, *map(str, losses)])


def _seconds(call: Call, given: Any, warm_up: bool = False) -> float:
    """Return the best of up to five calls, or NaN if the input is refused."""
    times: list[float] = []
    while len(times) < 5 and (sum(times[warm_up:]) < 0.2):
        start = time.perf_counter()
        try:
            call(given)
        except ValueError:
            return math.nan
        times.append(time.perf_counter() - start)
    return min(times)
