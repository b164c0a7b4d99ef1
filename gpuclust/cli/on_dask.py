"""`gpuclust cluster --scheduler`: the job on a Dask cluster, over a folder of Parquet files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuclust.cli import summary
from gpuclust.cli.estimators import ALGORITHMS, AUTO, describe
from gpuclust.cli.options import flag

if TYPE_CHECKING:
    from gpuclust.cli.cluster import Options

_CONNECT_SECONDS = 15
_UNDERSTOOD = ("scheduler", "file", "output", "device", "columns", "scale", "lat", "lon")


def run(options: "Options") -> None:
    """Read, fit and write on the workers, and print a summary here."""
    estimator, parameters, output = _estimator(options), options.parameters, options.output.output

    from distributed import Client

    from gpuclust.dask._parquet import ParquetFolder, check_output

    if output:
        check_output(output, options.input.file)
    preparation = options.preparation()
    with Client(options.scheduler, timeout=_CONNECT_SECONDS) as client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise RuntimeError(f"{options.scheduler} has no workers. Start some.") from None
        folder = ParquetFolder(client, options.input.file)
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


def _estimator(options: "Options") -> Any:
    """Return the estimator for Dask. Options and algorithms that it lacks are refused."""
    parameters = options.parameters
    if AUTO in (parameters.eps, parameters.n_clusters):
        raise ValueError("auto is not available with --scheduler. Run gpuclust tune on a sample.")
    for name in options.given():
        if name not in (*_UNDERSTOOD, *parameters.given()):
            raise ValueError(f"{flag(name)} is not available with --scheduler.")
    on_dask = import_module("gpuclust.dask")
    names = [key for key, row in ALGORITHMS.items() if row.estimator in on_dask.__all__]
    if parameters.algorithm not in names:
        raise ValueError(f"--scheduler runs {', '.join(names)}, but not {parameters.algorithm}.")
    keywords = parameters.keywords(options.input.has_places) | {"device": options.machine.device}
    return getattr(on_dask, ALGORITHMS[parameters.algorithm].estimator)(**keywords)
