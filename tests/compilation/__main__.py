"""Compile every variant of the named kernels, or of all, and report spills and warnings."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.compilation import checks, sass, variants
from tests.compilation.resources import resources


def examine(options, job):
    """Return what is wrong with a variant on a card, and what else was asked for."""
    try:
        log = checks.kept_log(*job)
    except RuntimeError as error:
        return [str(error)], []
    notes = []
    if options.resources:
        used = resources(*job, log)
        notes.append(
            f"{used.registers} registers, {used.shared} shared bytes, {used.blocks} blocks, "
            f"{used.occupancy:.0%} occupancy, limited by {used.limit}"
        )
    if options.loops and job[0].startswith("ProductSearch"):
        for name, mix in sass.loops(checks.disassemble(checks.build(*job).cubin)).items():
            counts = ", ".join(f"{count} {opcode}" for opcode, count in mix.most_common())
            notes.append(f"{name} of {mix.total()}: {counts}")
    return checks.complaints(log), notes


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compilation", description=__doc__)
    parser.add_argument("kernels", nargs="*", default=[""], help="parts of variant names")
    parser.add_argument("--cards", nargs="+", type=int, choices=variants.CARDS)
    parser.add_argument("--resources", action="store_true", help="registers, memory, occupancy")
    parser.add_argument("--loops", action="store_true", help="instructions of the tile kernel")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each core)")
    options = parser.parse_args()
    jobs = [
        (variant, capability)
        for capability in options.cards or variants.CARDS
        for variant in variants.every(capability)
        if any(part in variant for part in options.kernels)
    ]
    failed = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        results = pool.map(partial(examine, options), jobs)
        for (variant, capability), (faults, notes) in zip(jobs, results, strict=True):
            failed += bool(faults)
            for line in faults + notes:
                print(f"sm_{capability} {variant}: {line.strip()}", flush=True)
    print(f"{len(jobs) - failed} passed, {failed} failed")
    return int(failed > 0 or not jobs)


if __name__ == "__main__":
    sys.exit(main())
