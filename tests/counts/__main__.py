"""Print what each public fit asks of a GPU. docs/testing.md explains the columns."""

import argparse

from tests.counts.fits import FITS, count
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


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.counts", description=__doc__)
    parser.add_argument("fits", nargs="*", default=[""], help="parts of the fits' names")
    parser.add_argument("--card", choices=MODELS, default="sm_90")
    parser.add_argument("--detail", action="store_true", help="list launches and operations")
    options = parser.parse_args()
    print(f"| Fit | Input | {' | '.join(COLUMNS)} |\n|---|---|{'---|' * len(COLUMNS)}")
    for name, fit in FITS.items():
        if not any(part in name for part in options.fits):
            continue
        counters = count(fit, options.card)
        cells = [f"{column(counters):,}" for column in COLUMNS.values()]
        print(f"| `{name}` | {fit.n:,} x {fit.d:,} | {' | '.join(cells)} |", flush=True)
        if options.detail:
            for kernel, times in counters.launches.items():
                print(f"{times:8} {kernel.removeprefix('run_')}")
            for (operation, *dtypes), times in counters.operations.items():
                print(f"{times:8} cupy {operation}({', '.join(dtypes)})")


if __name__ == "__main__":
    main()
