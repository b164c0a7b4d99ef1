"""Time each case at 1,000 rows, at its usual size and at ten times that."""

import argparse
import math
import time
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from benchmarks import memory, table
from benchmarks.rows import Record
from benchmarks.sweep import inputs
from benchmarks.sweep.features import FEATURES, Call

WIDTHS = [1, 5, 17, 100, 1536]
SIZES = ("small", "usual", "large")
_COST_OF_CALL = 0.003
"""Seconds. So much either way is the cost of a call, not of its work."""
_IDLE = 0.12
"""Seconds for which OpenBLAS's threads spin after a product, on cores that the other side needs."""


class Result(NamedTuple):
    """One case. `peer` is NaN if the peer was not timed, and `growth` is the power of the rows."""

    case: str
    rows: int
    own: float
    peer: float
    growth: float
    peak_bytes: int

    def __str__(self) -> str:
        peer = f"{table.duration(self.peer):>10}{self.peer / self.own:8.2f}x"
        return (
            f"{self.case}{table.duration(self.own):>10}{peer * (self.peer > 0):19}"
            f"{self.peak_bytes / 1e6:7.0f} MB{f'  n^{self.growth:.1f}' * math.isfinite(self.growth)}"
        )


def _seconds(call: Call, given: Any, warm: bool, repeats: int) -> float:
    """Return the best of some calls, or NaN if the input is refused."""
    times: list[float] = []
    while len(times) < repeats and (sum(times) < 0.2 or (warm and len(times) < 2)):
        start = time.perf_counter()
        try:
            call(given)
        except ValueError:
            return math.nan
        times.append(time.perf_counter() - start)
    return min(times)


def _rows(name: str, d: int, sizes: list[str]) -> list[int]:
    usual = int(FEATURES[name].rows / max(d / 17, 1) ** 0.4)
    by_size = {"small": 1000, "usual": usual if usual > 1500 else 1000, "large": 10 * usual}
    return sorted({by_size[size] for size in sizes})


def _series(name: str, kind: str, d: int, options: argparse.Namespace) -> Iterator[Result]:
    """Time one case at growing sizes. A slow peer that is far behind sits out the larger ones."""
    last, with_peer = None, True
    for n in _rows(name, d, options.sizes):
        X = inputs.generate(kind, n, d)
        if last and len(X) == last.rows:
            return
        ours, theirs = FEATURES[name].calls(X, options.device)
        given, record = inputs.as_given(kind, X), Record()
        with memory.watch(options.device, record):
            own = _seconds(ours, given, last is None, 5)
        peer = _seconds(theirs, given, False, 5) if theirs and with_peer else math.nan
        if own > peer:
            time.sleep(_IDLE)
            own = min(own, _seconds(ours, given, False, 5))
        growth = math.log(own / last.own, len(X) / last.rows) if last else math.nan
        case = f"{name:<17}{kind:<11}{len(X):>7} x {d:<5}"
        last = Result(case, len(X), own, peer, growth, record.get("peak_bytes", 0))
        with_peer = with_peer and not peer > max(options.patience, 2 * own)
        yield last


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--kinds", nargs="+", choices=inputs.KINDS, default=inputs.KINDS)
    parser.add_argument("--widths", nargs="+", type=int, default=WIDTHS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--patience",
        type=float,
        default=0.1,
        help="a peer that takes more seconds, and twice our time, sits out larger sizes (0.1)",
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = []
    for name, kind in product(options.features, options.kinds):
        if kind != "sparse" or FEATURES[name].takes_sparse:
            for d in inputs.widths(kind, options.widths):
                for result in _series(name, kind, d, options):
                    print(result, flush=True)
                    results.append(result)
    compared = [result for result in results if result.own > 0 and result.peer > 0]
    losses = [result for result in compared if result.own - result.peer > _COST_OF_CALL]
    print(f"\n{len(losses)} of the {len(compared)} cases with a peer are over 3 ms slower than it")
    print(*sorted(losses, key=lambda result: result.peer / result.own), sep="\n")


if __name__ == "__main__":
    main()
