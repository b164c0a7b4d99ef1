"""`gpuclust cluster --scheduler`: the job on a Dask cluster, over a folder of Parquet files."""

import argparse
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuclust.cli import estimators, places, reading

if TYPE_CHECKING:
    from gpuclust.files.preparation import Preparation, Prepared

_CONNECT_SECONDS = 15
_UNDERSTOOD = {"command", "default_of", "scheduler", "file", "output", "algorithm", "device"}
_UNDERSTOOD |= {"columns", "scale", "lat", "lon"}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add --scheduler."""
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on this Dask cluster, such as tcp://127.0.0.1:8786. FILE is then a folder of "
        "Parquet files that the workers see too, and OUT a new folder or a .npy file",
    )
    parser.set_defaults(default_of=parser.get_default)


def run(arguments: argparse.Namespace) -> None:
    """Read, fit and write on the workers, and print a summary here."""
    estimator = _estimator(arguments)

    import dask.array as da
    from distributed import Client

    from gpuclust.cli.fitting import fit_with_progress, print_columns, print_counts, print_field
    from gpuclust.dask._parquet import ParquetFolder, check_output

    if arguments.output:
        check_output(arguments.output, arguments.file)
    preparation = reading.preparation(arguments, cartesian=places.are_cartesian(arguments))
    with Client(arguments.scheduler, timeout=_CONNECT_SECONDS) as client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise RuntimeError(f"{arguments.scheduler} has no workers. Start some.") from None
        folder = ParquetFolder(client, arguments.file)
        prepared = _read(folder, preparation)
        print_field("rows", f"{len(prepared.X)} in {len(folder.names)} file(s)")
        print_columns(prepared)
        print_field("algorithm", estimators.describe(arguments.algorithm, estimator, arguments))
        print_field("workers", len(client.nthreads()))
        lazy, seconds = fit_with_progress(estimator, prepared.X)
        labels: Any = client.persist(lazy)
        if arguments.output:
            folder.write(arguments.output, labels)
        counts = da.bincount(labels + 1).compute()
    print_counts(estimator, counts[1:], int(counts[0]), seconds)
    print_field("output", arguments.output or "none; -o saves the labels")


def _read(folder: Any, preparation: "Preparation") -> "Prepared":
    """Return the points. All files decide whether to scale, since the first may be untypical."""
    if preparation.scale != "auto":
        return folder.read(preparation)
    import dask
    import numpy as np

    from gpuclust.files.scaling import fit_scaling

    def moments(X: Any) -> tuple[np.ndarray, np.ndarray]:
        X = X.astype(np.float64)
        mean, deviation, varies = dask.compute(X.mean(0), X.std(0), X.min(0) < X.max(0))
        return mean, np.where(varies, deviation, 1.0)

    prepared = folder.read(replace(preparation, scale=None))
    if (scaling := fit_scaling(prepared.X, prepared.used, "auto", moments)) is None:
        return prepared
    return prepared._replace(X=(prepared.X - scaling.shift) / scaling.divisor, scaling=scaling)


def _estimator(arguments: argparse.Namespace) -> Any:
    """Return the estimator for Dask. Options and algorithms that it lacks are refused."""
    for name, value in vars(arguments).items():
        known = name in _UNDERSTOOD or name in estimators.OPTIONS
        if not known and value != arguments.default_of(name):
            raise ValueError(f"{estimators.flag(name)} is not available with --scheduler.")
    on_dask = import_module("gpuclust.dask")
    names = [key for key, row in estimators.ALGORITHMS.items() if row.estimator in on_dask.__all__]
    if arguments.algorithm not in names:
        raise ValueError(f"--scheduler runs {', '.join(names)}, but not {arguments.algorithm}.")
    local = estimators.build_estimator(places.in_plain_numbers(arguments))
    return getattr(on_dask, type(local).__name__)(**local.get_params())
