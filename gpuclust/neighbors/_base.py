"""What the neighbour estimators share: the fitted rows, and the start of a search among them."""

from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.algorithms.search.nearest import prepare_index
from gpuclust.backend.interface import Array
from gpuclust.estimators._base import Estimator
from gpuclust.execution import effort
from gpuclust.execution.datasets import BlockJob, Dataset, running_on
from gpuclust.execution.fitted import FittedRows, own_copy
from gpuclust.execution.footprint import of_search
from gpuclust.execution.job import running
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric, Precomputed
from gpuclust.inputs.parameters import check_search_hints
from gpuclust.inputs.sparse import in_form_of, is_sparse, read_sparse


class NeighborsBase(Estimator):
    """Base of the estimators that search among their fitted rows."""

    algorithm: str
    leaf_size: int
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy the rows of `X`, and build their index.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
            It may be sparse. A fitted neighbour estimator, or a `KDTree` or `BallTree` of
            scikit-learn, stands for its rows.
        y : ignored
        """
        metric = read_metric(self.metric, self.p, self.metric_params).unchecked(True)
        self._check_parameters()
        rows = np.asarray(X.data) if hasattr(type(X), "get_arrays") else X
        rows = vars(X).get("_fit_X", X) if hasattr(type(X), "get_params") else rows
        matrix = self._read(rows, fitting=True)
        self.__dict__.pop("_rows", None)  # the former index makes room
        work = effort.metric_search(metric, len(matrix), matrix)
        with running(self.device, work, matrix, streams=True) as job:
            self._fit_X, self._metric, device = own_copy(job, matrix), metric, job.device_name
        self._describe()
        with running_on(device, work, of_search(), self._rows, others=(self._fit_X,)) as job:
            job.run(prepare_index, metric)
            self._store(job)
        return self

    def _check_parameters(self) -> None:
        check_search_hints(self.algorithm, self.leaf_size)

    def _describe(self) -> None:
        """Set the attributes that follow from the rows and the metric."""
        self._rows = FittedRows(self._fit_X, self._metric)
        self.n_samples_fit_ = self._n_features_out = len(self._fit_X)
        self.effective_metric_ = self.metric
        self.effective_metric_params_ = dict(self.metric_params or {})
        if self.metric == "minkowski":
            self.effective_metric_, params = self._metric.arguments()
            self.effective_metric_params_ = params and {"w": None} | params

    def _read_queries(self, X: Any) -> Array | None:
        """Return `X` in the form of the fitted rows. None stands for those rows themselves."""
        if X is None:
            check_is_fitted(self)
            return None
        queries = self._read(X, fitting=False)
        if not isinstance(self._metric, Precomputed):
            return in_form_of(self._fit_X, queries)
        return queries if is_sparse(queries) else in_form_of(self._fit_X, queries, zeros=True)

    def _search(self, queries: Array | None, k: int = 0) -> AbstractContextManager[BlockJob]:
        """Start a job on the fitted rows and a result of `_read_queries`, for `k` results each."""
        rows, metric = self._rows, self._metric
        if is_sparse(queries) and not is_sparse(rows.matrix):
            # Of fitted distances only the number counts, but their form must be the queries'.
            rows = FittedRows(read_sparse(csr_array(rows.matrix.shape), "X"), metric)
        asking = rows if queries is None else Dataset(queries, metric)
        work = effort.metric_search(metric, len(asking.matrix), rows.matrix)
        device = rows.device_for(self.device, asking.matrix)
        return running_on(device, work, of_search(k), rows, asking, others=(asking.matrix,))

    def _own_queries(self) -> Array | None:
        """Return the fitted rows as queries. Under a norm None does as well, in half the time."""
        return None if self._metric.has_coordinates(self._fit_X) else self._fit_X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_rows"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fit_X" in state:
            self._rows = FittedRows(self._fit_X, self._metric)


def restore_neighbors(model: NeighborsBase) -> None:
    """Complete a model of which a file gave the rows and the metric."""
    metric: Metric = model._metric
    model._fit_X, model._metric = read_matrix(model._fit_X, sparse=True), metric.unchecked(True)
    model._describe()
