"""Show where a GPU row's time goes: `python -m benchmarks.timeline dbscan/blobs-10Mx2/eps60`.

Prints each kernel's total, CuPy's included, and the time for which the GPU waited for the host.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from benchmarks.datasets import load
from benchmarks.families import all_rows
from benchmarks.measure import as_input
from benchmarks.rows import Row
from benchmarks.workspace import Workspace, open_workspace


def our_call(space: Workspace, row: Row) -> Callable[[], object]:
    """Return gpuclust's call for a row, on input that is already on the GPU."""
    ours, arguments = row.contenders[0], row.pose(space, row.data).arguments
    return partial(ours.run, as_input(space, ours, load(space, row.data)), **arguments)


def seconds(space: Workspace, call: Callable[[], object]) -> float:
    """Time one call, to the end of the work that it queued."""
    space.synchronize()
    start = time.perf_counter()
    call()
    space.synchronize()
    return time.perf_counter() - start


def show(space: Workspace, title: str, call: Callable[[], object], in_order: bool = False) -> None:
    """Print a warm call's kernels: the longest totals, or every launch in order."""
    from torch import profiler

    call()
    wall = seconds(space, call)
    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as trace:
        seconds(space, call)
    events = [e for e in trace.events() if e.device_type.name == "CUDA"]
    events.sort(key=lambda event: event.time_range.start)
    times = defaultdict(list)
    for event in events:
        times[event.name[:40]].append(event.time_range.elapsed_us())
    busy = sum(map(sum, times.values())) / 1e3
    print(f"{title}: {wall * 1e3:.2f} ms, of which the GPU was busy for {busy:.2f}", flush=True)
    if in_order:
        for event in events:
            start = event.time_range.start - events[0].time_range.start
            print(f"  {start:9.0f} {event.time_range.elapsed_us():9.0f} us  {event.name[:40]}")
        return
    for name, each in sorted(times.items(), key=lambda item: -sum(item[1]))[:8]:
        first = " ".join(f"{us:.0f}" for us in each[:5])
        print(f"  {sum(each):9.0f} us {len(each):5} x {name:<40} {first}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.timeline", description=__doc__)
    parser.add_argument("rows", nargs="+", help="parts of row names")
    parser.add_argument("--in-order", action="store_true", help="list every launch")
    options = parser.parse_args()
    space = open_workspace("cuda")
    for row in all_rows("cuda"):
        if any(part in row.name for part in options.rows):
            show(space, row.name, our_call(space, row), options.in_order)


if __name__ == "__main__":
    main()
