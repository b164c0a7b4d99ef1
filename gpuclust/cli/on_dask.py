"""`gpuclust cluster --scheduler`: the job on a Dask cluster, over a folder of Parquet files."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from gpuclust.cli import lib, summary
from gpuclust.cli.estimators import ALGORITHMS, AUTO, Parameters, describe
from gpuclust.cli.options import flag

_CONNECT_SECONDS = 15
_UNDERSTOOD = ("scheduler", "file", "output", "device", "columns", "exclude", "scale", "lat", "lon")


def run(
    scheduler: str,
    file: Path,
    output: Path | None,
    preparation: "lib.Preparation",
    estimator: Any,
    parameters: Parameters,
) -> None:
    """Read, fit and write on the workers, and print a summary here."""
    from distributed import Client

    if output:
        lib.check_output(output, file)
    with Client(scheduler, timeout=_CONNECT_SECONDS) as client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise RuntimeError(f"{scheduler} has no workers. Start some.") from None
        folder = lib.ParquetFolder(client, file)
        prepared = folder.read(preparation)
        summary.print_field("rows", f"{len(prepared.X)} in {len(folder.names)} file(s)")
        summary.print_columns(prepared)
        summary.print_field("algorithm", describe(parameters.algorithm, estimator, parameters))
        summary.print_field("workers", len(client.nthreads()))
        lazy, seconds = summary.fit_with_progress(estimator, prepared.X)
        labels: Any = client.persist(lazy)
        if output:
            folder.write(output, labels)
        summary.print_fit(estimator, labels, seconds)
    summary.print_field("output", output or "none; -o saves the labels")


def build_estimator(parameters: Parameters, given: Iterable[str], places: bool, device: str) -> Any:
    """Return the estimator for Dask. An algorithm or `given` option that it lacks is refused."""
    if parameters.eps == AUTO or isinstance(parameters.n_clusters, str):
        raise ValueError("auto is not available with --scheduler. Run gpuclust tune on a sample.")
    for name in given:
        if name == "more_files":
            raise ValueError("--scheduler takes one folder of Parquet files, not several FILEs.")
        if name not in (*_UNDERSTOOD, *parameters.given()):
            raise ValueError(f"{flag(name)} is not available with --scheduler.")
    on_dask = import_module("gpuclust.dask")
    names = [key for key, row in ALGORITHMS.items() if row.estimator in on_dask.__all__]
    if parameters.algorithm not in names:
        raise ValueError(f"--scheduler runs {', '.join(names)}, but not {parameters.algorithm}.")
    keywords = parameters.keywords(places) | {"device": device}
    return getattr(on_dask, ALGORITHMS[parameters.algorithm].estimator)(**keywords)
