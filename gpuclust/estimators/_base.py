"""What all estimators share: features seen in `fit`, the device, and pickles without CuPy.

A method validates, calls one algorithm and stores its result (see `gpuclust.execution`):

    matrix = self._read(X, fitting=True)
    with self._open(work, footprint, Dataset(matrix, metric)) as job:
        result = job.run(algorithm, *arguments)
        self._store(job, labels_=result.labels)
"""

from contextlib import AbstractContextManager
from typing import Any, ClassVar

from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.backend.cuda import interchange
from gpuclust.backend.interface import Array
from gpuclust.execution.datasets import BlockJob, Dataset, running_on
from gpuclust.execution.footprint import Footprint
from gpuclust.execution.job import Job
from gpuclust.execution.waiting import Waiting, may_wait
from gpuclust.inputs.arrays import column_names, is_cudf, read_array, read_matrix, to_host
from gpuclust.inputs.parameters import InputError
from gpuclust.inputs.sparse import is_sparse


class OnRequest:
    """Declares a fitted attribute that few callers read, so that it may wait on the GPU.

    The first read makes it an ordinary attribute, of the type that it would have had anyway.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Array:
        if model is None:
            return self
        if (waiting := vars(model).get("_waiting", {}).get(self._name)) is None:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return vars(model).setdefault(self._name, waiting.fetch())


class Estimator(BaseEstimator):
    """Base of every estimator. Subclasses take the parameter `device`."""

    device: str
    device_: str
    n_features_in_: int
    _takes_sparse: ClassVar[bool] = True
    _takes_distances: ClassVar[bool] = True
    """Whether a precomputed `metric` or `affinity` makes all of `X` a matrix of pairs."""

    def _read(self, X: Any, *, fitting: bool) -> Array:
        """Return `X` as a matrix where it lives, and record or check its features."""
        if fitting:
            # A fit that fails must not leave the former model looking like its result.
            self.__dict__.pop("device_", None)
        elif not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        sparse = is_sparse(X)
        if sparse and not self._takes_sparse:
            raise InputError(
                f"X is sparse, but {type(self).__name__} needs dense data. Pass X.toarray(), or "
                "make wide data narrow and dense with sklearn.decomposition.TruncatedSVD."
            )
        matrix = read_matrix(X, sparse=True)
        named = column_names(X) is not None
        # scikit-learn's check is a noticeable part of a fit on a GPU, so plain arrays skip it.
        plain = not named and not hasattr(self, "feature_names_in_")
        if plain and fitting:
            self.n_features_in_ = matrix.shape[1]
        elif not plain or matrix.shape[1] != vars(self).get("n_features_in_"):
            X = X.head(1).to_pandas() if named and is_cudf(X) else X  # for the names alone
            validate_data(self, X if named else matrix, reset=fitting, skip_check_array=True)
        return matrix

    def _open(
        self, work: float, needs: Footprint, *datasets: Dataset
    ) -> AbstractContextManager[BlockJob]:
        """Start a job on this estimator's device. The estimators on Dask start it on a cluster."""
        return running_on(self.device, work, needs, *datasets)

    def _store(self, job: Job, **arrays: Array) -> None:
        """End a fit: set these attributes, in the caller's kind of array, and `device_`."""
        self.__dict__.pop("_waiting", None)
        for name, array in arrays.items():
            if isinstance(getattr(type(self), name, None), OnRequest) and may_wait(job, array):
                self.__dict__.pop(name, None)
                self.__dict__.setdefault("_waiting", {})[name] = Waiting(array)
            else:
                setattr(self, name, job.give(array))
        self.device_ = job.device_name

    def __sklearn_is_fitted__(self) -> bool:
        return "device_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        measures = (str(getattr(self, name, "")) for name in ("metric", "affinity"))
        if self._takes_distances and any(each.startswith("precomputed") for each in measures):
            tags.input_tags.pairwise = tags.input_tags.positive_only = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state |= {name: getattr(self, name) for name in state.pop("_waiting", ())}
        return {name: _portable(value, name) for name, value in state.items()}


class Clusterer(ClusterMixin, Estimator):
    """Base of the estimators whose fit labels the rows."""

    labels_: Array


class WeightedClusterer(Clusterer):
    """Base of those whose `fit` takes `sample_weight`."""

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **more: Any) -> Array:
        """Cluster `X` as `fit` does, and return `labels_`."""
        return self.fit(X, y, sample_weight=sample_weight, **more).labels_


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """Mixin of the estimators whose `transform` gives new columns, in the `_preserved` dtypes."""

    _preserved: ClassVar[tuple[str, ...]] = ("float64", "float32")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [*self._preserved]
        return tags


def _portable(value: Any, name: str) -> Any:
    if is_sparse(value):
        return value.get() if interchange.is_on_gpu(getattr(value, "data", None)) else value
    from_library = hasattr(value, "detach") or is_cudf(value) or interchange.is_on_gpu(value)
    return to_host(read_array(value, name)) if from_library else value
