"""Print what each public fit asks of a GPU. docs/testing.md explains the columns."""

import argparse

from tests.counts.fits import FITS, count
from tests.counts.rows import ROWS, at_full_size, by_kernel
from tests.emulator import meter
from tests.emulator.card import MODELS

COLUMNS = {
    "Launches": lambda c: c.host_launches,
    "CuPy": lambda c: c.operations.total(),
    "Kinds": lambda c: len(c.operations.keys() - {("memset",), ("memcpy",)}),
    "Waits": lambda c: c.synchronizations,
    "Queries": lambda c: c.memory_queries,
    "Bytes up": lambda c: c.bytes_to_device,
    "Bytes down": lambda c: c.bytes_to_host,
    "Tiles": lambda c: c.tiles,
    "Rechecks": lambda c: c.rechecks,
    "Chain": lambda c: c.longest_chain,
}
WORK_COLUMNS = {
    "float64": lambda work: f"{work.float64:,}",
    "float32": lambda work: f"{work.float32:,}",
    "Tensor": lambda work: f"{work.tensor:,}",
    "Bytes": lambda work: f"{work.bytes:,}",
    "Projected µs": lambda work: f"{1e6 * sum(meter.seconds(work)):,.1f}",
    "float64's share": lambda work: f"{meter.float64_share(work):.0%}",
}


def work_cells(works):
    total = meter.total(works)
    return [column(total) for column in WORK_COLUMNS.values()]


def print_kernels(name, fit, works, detail):
    """Print a fit's operations and bytes, and the time that they project on an RTX 4090."""
    print_row(name, fit, work_cells(works.values()))
    for kernel, work in works.items() if detail else ():
        print(f"| | {kernel} | {' | '.join(work_cells([work]))} |")


def print_benchmark_rows(parts, detail):
    """Print the same for the rows of the benchmark, extrapolated to their full size."""
    for name, row in ROWS.items():
        if any(part in name for part in parts):
            print_kernels(name, row.fit._replace(n=row.full), at_full_size(row), detail)


def print_row(name, fit, cells):
    print(f"| `{name}` | {fit.n:,} x {fit.d:,} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.counts", description=__doc__)
    parser.add_argument("fits", nargs="*", default=[""], help="parts of the fits' names")
    parser.add_argument("--card", choices=MODELS, default="sm_90")
    parser.add_argument("--detail", action="store_true", help="list launches and operations")
    parser.add_argument("--work", action="store_true", help="project the time on an RTX 4090")
    parser.add_argument("--rows", action="store_true", help="the same for the benchmark's rows")
    options = parser.parse_args()
    columns = WORK_COLUMNS if options.work or options.rows else COLUMNS
    print(f"| Fit | Input | {' | '.join(columns)} |\n|---|---|{'---|' * len(columns)}")
    if options.rows:
        return print_benchmark_rows(options.fits, options.detail)
    for name, fit in FITS.items():
        if not any(part in name for part in options.fits):
            continue
        if options.work:
            print_kernels(name, fit, by_kernel(fit), options.detail)
            continue
        counters = count(fit, options.card)
        print_row(name, fit, [f"{column(counters):,}" for column in COLUMNS.values()])
        if options.detail:
            for kernel, times in counters.launches.items():
                print(f"{times:8} {kernel.removeprefix('run_')}")
            for (operation, *dtypes), times in counters.operations.items():
                print(f"{times:8} cupy {operation}({', '.join(dtypes)})")


if __name__ == "__main__":
    main()
