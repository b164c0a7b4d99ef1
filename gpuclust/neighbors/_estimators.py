"""`NearestNeighbors`, and the transformers that turn rows into a graph of their neighbours."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gpuclust.backend.interface import Array
from gpuclust.inputs.parameters import check_choice, check_integer, stores_parameters
from gpuclust.neighbors._base import NeighborsBase
from gpuclust.neighbors._queries import MODES, KNeighborsMixin, RadiusNeighborsMixin


@stores_parameters
class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin):
    """Exact searches for the nearest rows, or for those within a radius.

    `fit` copies the rows and builds an index, which any number of threads may query. A query takes
    about logarithmic time in low dimension, and O(n_samples * n_features) in high dimension. Rows
    beyond the memory budget stream through the device for each call instead.

    Unlike in scikit-learn, distances always come from float64 coordinate differences, ties go to
    the lowest row, and every `algorithm` takes every metric and sparse rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default of `kneighbors`.
    radius : float, default=1.0
        The default of `radius_neighbors`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=30
        These two hints are checked, and change nothing.
    metric : str or callable, default="minkowski"
        Any metric of `gpuclust.DBSCAN`, "precomputed" included.
    p : float, default=2
        The power of "minkowski".
    metric_params : dict, default=None
    n_jobs : ignored
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".

    Attributes
    ----------
    effective_metric_ : str or callable
        `metric`, but for "minkowski" the name of its norm, if that has one.
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
    device_ : str
        Where the index was built.

    Examples
    --------
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
    >>> model.kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    _: KW_ONLY
    n_neighbors: int = 5
    radius: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    device: str = "auto"


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    mode: str

    def transform(self, X: Any) -> Any:
        """Return the CSR matrix of each row's neighbours among the fitted rows, nearest first."""
        return self._graph(self._read_queries(X))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit to `X`, and return its graph. Each row is among its own neighbours."""
        return self.fit(X)._graph(self._own_queries())

    def _graph(self, queries: Array | None) -> Any:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("mode", self.mode, MODES)


@stores_parameters
class KNeighborsTransformer(_GraphTransformer, KNeighborsMixin):
    """Turn rows into the sparse graph of their nearest fitted rows, for `metric="precomputed"`.

    It searches as `NearestNeighbors` does, and has the same attributes.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether entries are distances or ones.
    n_neighbors : int, default=5
        With "distance" each row gets one more, since a fitted row is its own nearest.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=30
        These two hints are checked, and change nothing.
    metric : str or callable, default="minkowski"
        Any metric of `gpuclust.DBSCAN`, "precomputed" included.
    p : float, default=2
        The power of "minkowski".
    metric_params : dict, default=None
    n_jobs : ignored
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".
    """

    _: KW_ONLY
    mode: str = "distance"
    n_neighbors: int = 5
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    device: str = "auto"

    def _graph(self, queries: Array | None) -> Any:
        k = check_integer("n_neighbors", self.n_neighbors, 1) + (self.mode == "distance")
        return self._nearest_graph(queries, k, self.mode, others_only=False)


@stores_parameters
class RadiusNeighborsTransformer(_GraphTransformer, RadiusNeighborsMixin):
    """Turn rows into the sparse graph of the fitted rows within a radius.

    It searches as `NearestNeighbors` does, and has the same attributes.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether entries are distances or ones.
    radius : float, default=1.0
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=30
        These two hints are checked, and change nothing.
    metric : str or callable, default="minkowski"
        Any metric of `gpuclust.DBSCAN`, "precomputed" included.
    p : float, default=2
        The power of "minkowski".
    metric_params : dict, default=None
    n_jobs : ignored
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".
    """

    _: KW_ONLY
    mode: str = "distance"
    radius: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    device: str = "auto"

    def _graph(self, queries: Array | None) -> Any:
        return self._radius_graph(queries, None, self.mode, nearest_first=True, others_only=False)
