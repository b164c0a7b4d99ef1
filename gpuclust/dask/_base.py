"""What the estimators on Dask share: features seen, lazy answers for new rows, and pickles."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar

import dask
import dask.array as da
import numpy as np

from gpuclust.backend.interface import Array
from gpuclust.dask._arrays import read_rows
from gpuclust.dask._blocks import spread_out
from gpuclust.estimators._base import Estimator
from gpuclust.execution.datasets import BlockJob, Dataset
from gpuclust.execution.footprint import Footprint
from gpuclust.inputs.arrays import read_array, to_host


class OnDask(Estimator):
    """Puts `_local`, an estimator for one machine, on Dask. List it first among the bases."""

    _local: ClassVar[type[Estimator]]
    _takes_sparse = False

    def _read(self, X: Any, *, fitting: bool) -> Array:
        """Return a Dask array as `read_rows` does. Only a fitted model takes other arrays."""
        if not (fitting or isinstance(X, da.Array)):
            return super()._read(X, fitting=False)
        rows = read_rows(X)
        super()._read(np.zeros((1, rows.shape[1])), fitting=fitting)
        return rows

    def _open(
        self, work: float, needs: Footprint, *datasets: Dataset
    ) -> AbstractContextManager[BlockJob]:
        if isinstance(datasets[0].matrix, da.Array):
            return spread_out(datasets[0], self.device, work)
        return super()._open(work, needs, *datasets)

    def _local_copy(self) -> Any:
        """Return the fitted model for one machine, without what is as long as the data."""
        model: Any = self._local()
        vars(model).update({k: v for k, v in vars(self).items() if not isinstance(v, da.Array)})
        return model

    def _by_chunk(self, method: str, X: Any, dtype: Any, width: int | None = None) -> Array:
        """Apply a method of the local model, which gives a vector or `width` columns.

        It is lazy for a Dask array, and runs in this process for any other.
        """
        if not isinstance(X, da.Array):
            return getattr(self._local, method)(self, X)
        X = self._read(X, fitting=False)
        tail = () if width is None else (width,)
        return X.map_blocks(
            partial(_apply, self._local_copy(), method, dtype, tail),
            chunks=(X.chunks[0], *tail),
            drop_axis=[] if tail else [1],
            meta=da.utils.meta_from_array(X, 1 + len(tail), dtype),
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        (arrays,) = dask.compute({k: v for k, v in state.items() if isinstance(v, da.Array)})
        return state | {name: to_host(read_array(array, name)) for name, array in arrays.items()}


def _apply(model: Any, method: str, dtype: Any, tail: tuple[int, ...], chunk: Any) -> Any:
    if len(chunk) == 0:
        return np.empty_like(chunk, dtype, shape=(0, *tail))
    return getattr(model, method)(chunk)
