"""A folder of Parquet files as one table. Each file is read, and written, by a worker."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client

from gpuclust.files import database, formats, writers
from gpuclust.files.atomic import atomically
from gpuclust.files.preparation import Preparation, Prepared
from gpuclust.files.scaling import fit_scaling
from gpuclust.inputs.parameters import InputError


class ParquetFolder:
    """The files that `formats.find_files` finds below a folder, or one file.

    The workers must find them at the same path.
    """

    def __init__(self, client: Client, path: Path) -> None:
        self._client, path = client, path.absolute()
        self._root = path if path.is_dir() else path.parent
        found = formats.find_files([path]) if path.is_dir() else [path]
        files = [file for file in found if file.is_file() and file.suffix.lower() == ".parquet"]
        names = [file.relative_to(self._root) for file in files]
        filled = client.gather(client.map(_has_rows, files, pure=False))
        self.names = [name for name, has_rows in zip(names, filled, strict=True) if has_rows]
        if not self.names:
            raise InputError(f"--scheduler needs .parquet files with rows, and {path} has none.")

    def read(self, preparation: Preparation) -> Prepared:
        """Return the points as a Dask array. The first file decides the columns."""
        if preparation.scale == "robust":
            raise InputError("--scale robust is not available on Dask. Use standard or minmax.")
        client, paths = self._client, [self._root / name for name in self.names]
        chosen = client.submit(_choose, paths[0], replace(preparation, scale="none")).result()
        chunks = client.map(_points, paths, preparation=chosen.preparation, pure=False)
        shapes, dtypes = zip(*client.gather(client.map(_shape_and_dtype, chunks)), strict=True)
        for path, shape in zip(paths, shapes, strict=True):
            if shape[1] != shapes[0][1]:
                raise InputError(
                    f"{path} has {shape[1]} coordinates, but {paths[0]} {shapes[0][1]}."
                )
        self._sizes = tuple(shape[0] for shape in shapes)
        X = da.concatenate(list(map(da.from_delayed, chunks, shapes, dtypes)))
        # All files decide whether to scale, since the first may be untypical.
        scale = preparation.scale or "none"
        if scale == "none" or not (scaling := fit_scaling(X, chosen.used, scale, _moments)):
            return chosen._replace(X=X)
        return chosen._replace(X=(X - scaling.shift) / scaling.divisor, scaling=scaling)

    def write(self, output: Path, labels: da.Array) -> None:
        """Write the labels of `read`'s rows alone to .npy, or else every file anew beside them."""
        with atomically(output) as draft:
            if output.suffix.lower() == ".npy":
                chunks = (chunk.compute() for chunk in labels.blocks)
                return writers.write_npy(draft, (len(labels),), "<i8", chunks)
            pieces = labels.rechunk((self._sizes,), method="tasks").to_delayed()
            dask.compute(
                dask.delayed(_write)(self._root / name, draft / name, piece)
                for name, piece in zip(self.names, pieces, strict=True)
            )


def check_output(output: Path, source: Path) -> None:
    """Refuse, before any work is done, a path that `ParquetFolder.write` should not use."""
    if output.suffix.lower() == ".npy" or not output.exists():
        formats.check_writable(output, source)
    elif not output.is_dir() or any(output.iterdir()):
        raise InputError(
            f"{output} exists. With --scheduler, -o names a new folder or a .npy file."
        )
    if output.suffix.lower() != ".npy" and formats.names_a_table(output.name):
        raise InputError(f"With --scheduler, -o names a new folder or a .npy file, not {output}.")


def _has_rows(path: Path) -> bool:
    with database.explained(f"A worker cannot read {path} as Parquet"):
        query = "SELECT num_rows > 0 FROM parquet_file_metadata(?)"
        return database.connect().execute(query, [database.literal_path(path)]).fetchall()[0][0]


def _choose(path: Path, preparation: Preparation) -> Prepared:
    return preparation.fit(formats.read_table(path))._replace(X=None, variables=())


def _points(path: Path, preparation: Preparation) -> np.ndarray:
    try:
        return preparation.apply(formats.read_table(path)).X
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def _shape_and_dtype(points: np.ndarray) -> tuple[tuple[int, ...], np.dtype]:
    return points.shape, points.dtype


def _moments(X: Any) -> tuple[np.ndarray, np.ndarray]:
    X = X.astype(np.float64)
    mean, spread, varies = dask.compute(X.mean(0), X.std(0), X.min(0) < X.max(0))
    return mean, np.where(varies, spread, 1.0)


def _write(source: Path, target: Path, labels: np.ndarray) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    formats.write_labels(target, formats.read_table(source), labels)
