"""Time each feature at 1,000 rows, at its usual size and at ten times that."""

import argparse
import warnings
from itertools import product

from benchmarks.sweep import inputs
from benchmarks.sweep.features import FEATURES
from benchmarks.sweep.timing import Case, Series, summary

WIDTHS = [1, 5, 17, 100, 1536]
SIZES = ("small", "usual", "large")


def _series(name: str, kind: str, d: int, sizes: list[str], device: str) -> Series:
    usual = FEATURES[name].usual_rows(d)
    rows = {"small": 1000, "usual": usual if usual > 1500 else 1000, "large": 10 * usual}
    series = Series(name, kind, device)
    for n in sorted({min(rows[size], inputs.most_rows(kind)) for size in sizes}):
        X = inputs.generate(kind, n, d)
        series.add(X.shape, Case(*FEATURES[name].calls(X, device), inputs.as_given(kind, X)))
    return series


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--kinds", nargs="+", choices=inputs.KINDS, default=inputs.KINDS)
    parser.add_argument("--widths", nargs="+", type=int, default=WIDTHS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args(argv)
    with warnings.catch_warnings(action="ignore"):
        all_series = [
            _series(name, kind, d, options.sizes, options.device)
            for name, kind in product(options.features, options.kinds)
            if kind != "sparse" or FEATURES[name].takes_sparse
            for d in inputs.widths(kind, options.widths)
        ]
    print(summary(all_series))


if __name__ == "__main__":
    main()
