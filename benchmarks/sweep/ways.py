"""Time the same fits through each way in: containers, the command line and Dask."""

import argparse
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas
from scipy import sparse

from benchmarks.sweep import inputs
from benchmarks.sweep.features import estimators, typical_eps
from benchmarks.sweep.timing import Case, Series, in_processes, summary

_ESTIMATORS = ["KMeans", "DBSCAN", "GaussianMixture"]
_COLUMNS = 5
_ROWS = [1000, 50_000, 500_000]
_PEER_SCRIPT = """
import pandas, sklearn.{module}
table = pandas.read_{ending}("in.{ending}")
table["cluster"] = sklearn.{module}.{name}(**{parameters!r}).fit_predict(table)
table.to_{ending}("out.{ending}", index=False)
"""


class Fit(NamedTuple):
    """An estimator, and the same on the command line."""

    name: str
    parameters: dict[str, Any]
    options: str


def _fit(name: str, X: np.ndarray) -> Fit:
    if name == "DBSCAN":
        return Fit(name, {"eps": (eps := typical_eps(X))}, f"dbscan --eps {eps}")
    if name == "KMeans":
        return Fit(name, {"n_clusters": 20, "random_state": 0}, "kmeans -k 20 --random-state 0")
    return Fit(name, {"n_components": 4, "random_state": 0}, "gmm -k 4 --random-state 0")


def _container(wrap: Callable[[np.ndarray], Any], X: np.ndarray, fit: Fit, device: str) -> Case:
    return Case(*estimators(fit.name, device, **fit.parameters), wrap(X))


def _on_gpu(X: np.ndarray, fit: Fit, device: str) -> Case:
    ours, theirs = estimators(fit.name, device, **fit.parameters)
    return Case(ours, theirs and (lambda _: theirs(X)), import_module("cupy").asarray(X))


def _command(folder: str, ending: str, X: np.ndarray, fit: Fit, device: str) -> Case:
    """The peer is the script that a user of pandas and scikit-learn would run instead."""
    getattr(pandas.DataFrame(X).add_prefix("x"), f"to_{ending}")(
        Path(folder, f"in.{ending}"), index=False
    )
    module = "mixture" if fit.name == "GaussianMixture" else "cluster"
    script = _PEER_SCRIPT.format(module=module, ending=ending, **fit._asdict())
    command = f"cluster in.{ending} -o out.{ending} -a {fit.options}"
    return in_processes(command, script, folder, device)


def _dask(X: np.ndarray, fit: Fit, device: str) -> Case:
    """The peer has the rows in memory, and both cores."""
    import dask.array as da
    from distributed import wait

    import gpuclust.dask

    model = getattr(gpuclust.dask, fit.name)(device=device, **fit.parameters)
    theirs = estimators(fit.name, device, **fit.parameters)[1]
    wait(blocks := da.from_array(X, chunks=(len(X) // 4, -1)).persist())
    return Case(lambda A: model.fit_predict(A).compute(), theirs and (lambda _: theirs(X)), blocks)


def _ways(folder: str) -> dict[str, Callable[[np.ndarray, Fit, str], Case]]:
    containers: dict[str, Callable[[np.ndarray], Any]] = {
        "numpy": np.asarray,
        "fortran": np.asfortranarray,
        "list": np.ndarray.tolist,
        "pandas": pandas.DataFrame,
        "polars": lambda X: import_module("polars").DataFrame(X),
        "torch": lambda X: import_module("torch").from_numpy(X),
        "csr": sparse.csr_matrix,
    }
    return {
        **{name: partial(_container, wrap) for name, wrap in containers.items()},
        **{ending: partial(_command, folder, ending) for ending in ("csv", "parquet")},
        "dask": _dask,
        "cupy": _on_gpu,
    }


def main(argv: list[str] | None = None) -> None:
    names = list(_ways(""))
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep.ways", description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=names, default=names[:-1])
    parser.add_argument("--rows", nargs="+", type=int, default=_ROWS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args(argv)
    all_series: list[Series] = []
    for name in options.ways:
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            way = _ways(stack.enter_context(TemporaryDirectory()))[name]
            if name == "dask":
                stack.enter_context(import_module("benchmarks.scaling").local_cluster(2))
            # Rows without zeros are no case for a sparse search, and mixtures take no sparse rows.
            for estimator in ["KMeans"] if name == "csr" else _ESTIMATORS:
                all_series.append(series := Series(estimator, name, options.device))
                for n in options.rows:
                    X = inputs.generate("blobs", n, _COLUMNS)
                    series.add(X.shape, way(X, _fit(estimator, X), options.device))
    print(summary(all_series))


if __name__ == "__main__":
    main()
