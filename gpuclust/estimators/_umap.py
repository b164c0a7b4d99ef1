"""Uniform manifold approximation and projection."""

import math
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils import check_random_state

from gpuclust import progress
from gpuclust.algorithms.layout.descent import Descent, fitted_curve
from gpuclust.algorithms.layout.graph import fuzzy_graph, reproducible_distances
from gpuclust.algorithms.layout.umap import INITS, lay_out, place_new
from gpuclust.algorithms.search.graph import neighbor_graph, related
from gpuclust.backend.interface import Array, Backend
from gpuclust.estimators._base import Estimator, Transformer
from gpuclust.execution import effort
from gpuclust.execution.fitted import nearest_fitted
from gpuclust.execution.job import running
from gpuclust.inputs.arrays import read_matrix, to_host
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    stores_parameters,
)

_ONLY = {
    "output_metric": "euclidean",
    "transform_mode": "embedding",
    "densmap": False,
    "output_dens": False,
}
_FARTHEST = {"cosine": 2.0, "correlation": 2.0, "jaccard": 1.0, "dice": 1.0}


@stores_parameters
class UMAP(Transformer, Estimator):
    """Lay rows out in a few columns so that neighbours stay together, with umap-learn's interface.

    A seed gives the same bits on any number of threads, on the CPU and on a GPU.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of a row's neighbourhood, itself included. With fewer rows, all are neighbours.
    n_components : int, default=2
    metric : str or callable, default="euclidean"
    metric_kwds : dict, default=None
        As `metric` and `metric_params` of `DBSCAN`.
    n_epochs : int, default=None
        None means 500 for up to 10,000 rows, and 200 for more.
    learning_rate : float, default=1.0
    init : str or array of shape (n_samples, n_components), default="auto"
        "auto" and "recursive" lay out ever finer graphs, from the principal axes of the coarsest.
        "pca", "spectral" (also named "tswspectral") and "random" are computed on the host. An array
        is centred and rescaled.
    min_dist : float, default=0.1
        How tightly rows may be packed. 0 suits clustering.
    spread : float, default=1.0
        The scale of the layout, at least `min_dist`.
    set_op_mix_ratio : float, default=1.0
        1 keeps an edge that either end has, and 0 only one that both have.
    local_connectivity : float, default=1.0
        So many of a row's nearest neighbours have edges of the full weight.
    repulsion_strength : float, default=1.0
    negative_sample_rate : int, default=5
        The random rows that repel a row for each edge that pulls it.
    a, b : float, default=None
        If both are given, they replace the curve that `min_dist` and `spread` describe.
    random_state : int, RandomState or None, default=None
    target_weight : float, default=0.5
        A target `y` is refused, unless this is 0, which ignores the `y` that a pipeline passes.
    verbose : bool, default=False
        Print the progress of each stage to standard error.
    unique : bool, default=False
        Lay out copies of a row once, and give all the same place. `graph_` then lacks the copies.
    disconnection_distance : float, default=None
        Rows this far apart have no edge. None means the greatest distance that the metric allows.
    precomputed_knn : tuple, default=(None, None, None)
        Each row's neighbours and their distances, as two arrays of shape (n_samples, k), with k at
        least `n_neighbors`. They count the row itself, and -1 is no neighbour. A third item is
        ignored.
    output_metric, transform_mode, densmap, output_dens, compatibility_layout
        Not implemented: they are refused unless they ask for a plain Euclidean layout.
    output_metric_kwds, low_memory, n_jobs, transform_queue_size, angular_rp_forest, tqdm_kwds
    target_n_neighbors, target_metric, target_metric_kwds, dens_lambda, dens_frac, dens_var_shift
    transform_seed, force_approximation_algorithm
        Ignored.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference".

    Attributes
    ----------
    embedding_ : float32 array of shape (n_samples, n_components)
    graph_ : scipy.sparse.csr_matrix of shape (n_samples, n_samples)
        The symmetric fuzzy graph, on the host.
    recall_ : float, or None with `precomputed_knn`
        The share of the true neighbours that the search found. It is 1 unless `X` is dense,
        Euclidean or cosine, and has at least 30,000 rows and 32 columns: then it is measured.
    device_ : str
    n_features_in_ : int
    feature_names_in_ : array of str

    Notes
    -----
    Memory is O(n_samples * (n_features + n_neighbors)). The model keeps a copy of `X`, which
    `transform` searches. Besides the search, time is O(n_samples * n_epochs * n_components).

    The graph and the objective are umap-learn's. The optimiser and its random draws are not, so
    the coordinates differ. A row without edges gets a finite place at the rim, and not NaN.

    References
    ----------
    McInnes, Healy and Melville (2018). UMAP: Uniform Manifold Approximation and Projection for
    Dimension Reduction. arXiv:1802.03426.

    Examples
    --------
    >>> UMAP(random_state=0).fit_transform(np.eye(30)).shape
    (30, 2)
    """

    n_neighbors: int = 15
    n_components: int = 2
    metric: Any = "euclidean"
    metric_kwds: dict[str, Any] | None = None
    _: KW_ONLY
    output_metric: str = "euclidean"
    output_metric_kwds: dict[str, Any] | None = None
    n_epochs: int | None = None
    learning_rate: float = 1.0
    init: Any = "auto"
    min_dist: float = 0.1
    spread: float = 1.0
    low_memory: bool = True
    n_jobs: int | None = -1
    set_op_mix_ratio: float = 1.0
    local_connectivity: float = 1.0
    repulsion_strength: float = 1.0
    negative_sample_rate: int = 5
    transform_queue_size: float = 4.0
    a: float | None = None
    b: float | None = None
    random_state: Any = None
    angular_rp_forest: bool = False
    target_n_neighbors: int = -1
    target_metric: Any = "categorical"
    target_metric_kwds: dict[str, Any] | None = None
    target_weight: float = 0.5
    transform_seed: int = 42
    transform_mode: str = "embedding"
    force_approximation_algorithm: bool = False
    verbose: bool = False
    tqdm_kwds: dict[str, Any] | None = None
    unique: bool = False
    densmap: bool = False
    dens_lambda: float = 2.0
    dens_frac: float = 0.3
    dens_var_shift: float = 0.1
    output_dens: bool = False
    disconnection_distance: float | None = None
    precomputed_knn: Any = (None, None, None)
    compatibility_layout: bool | None = None
    device: str = "auto"

    embedding_: Array = field(init=False)
    graph_: csr_matrix = field(init=False)
    recall_: float | None = field(init=False)
    _preserved = ("float32",)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Lay out `X`, of shape (n_samples, n_features), or square if precomputed."""
        self._refuse_unimplemented(y)
        metric = read_metric(self.metric, None, self.metric_kwds).unchecked(True)
        descent, blend, reach = self._descent(), self._blend(), self._reach()
        k = check_integer("n_neighbors", self.n_neighbors, 2)
        width = check_integer("n_components", self.n_components, 1)
        epochs = None if self.n_epochs is None else check_integer("n_epochs", self.n_epochs, 0)
        rng, unique = check_random_state(self.random_state), check_flag("unique", self.unique)
        matrix = self._read(X, fitting=True)
        n = len(matrix)
        init, given = _read_init(self.init, (n, width)), _read_lists(self.precomputed_knn, n, k)
        if unique and given:
            raise InputError("unique=True cannot use precomputed_knn. Drop the copies from both.")
        work = effort.layout(n, width) + (0 if given else effort.metric_search(metric, n, matrix))
        with running(self.device, work, matrix) as job, self._reporting():
            backend, inverse = job.backend, slice(None)
            points = metric.checked(backend, matrix)
            if unique:
                kept, inverse = _distinct(backend, metric, points)
                points = metric.against(points.take(kept, axis=0), kept)
                init = init if isinstance(init, str) else init[to_host(kept)]
            if given:
                (rows, distances), self.recall_ = map(job.take, given), None
            else:
                found, self.recall_ = neighbor_graph(backend, metric, points, min(k, len(points)))
                rows, reduced = related(backend, points, found)
                distances = reproducible_distances(backend, metric, reduced)
            distances = backend.xp.where(distances < reach, distances, np.inf)
            graph = fuzzy_graph(backend, rows, distances, *blend)
            places = lay_out(backend, graph, points, width, descent, rng, epochs, init)
            self.graph_ = csr_matrix(tuple(map(to_host, graph))[::-1], (len(points),) * 2)
            del points
            self._data, self._metric, self._k = matrix.copy(), metric, min(k, n)
            self._unit = descent.unit
            self._store(job, embedding_=places[inverse])
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Lay out `X` as `fit` does, and return a copy of `embedding_`."""
        return self.fit(X, y).embedding_.copy()

    def transform(self, X: Any) -> Array:
        """Place each row among its exact nearest fitted rows, which stay where they are.

        A row's place does not depend on the others in `X`, and a fitted row gets its own back, or
        that of its first copy. A row without a neighbour, such as a document that shares no term,
        goes to the rim. If precomputed, `X` holds the distances to all the fitted rows.
        """
        matrix, metric = self._read(X, fitting=False), self._metric
        search = nearest_fitted(self.device, metric, matrix, self._data, self._k)
        with self._reporting(), search as (job, (rows, reduced)):
            backend, xp, fitted = job.backend, job.backend.xp, job.take(self.embedding_)
            distances = reproducible_distances(backend, metric, reduced)
            places = place_new(backend, fitted, self._unit, rows, distances)
            rim = fitted.max(axis=0) + np.float32(self._unit)
            return job.give(xp.where(reduced[:, :1] < np.inf, places, rim))

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _refuse_unimplemented(self, y: Any) -> None:
        for name, only in _ONLY.items():
            if (value := getattr(self, name)) != only:
                raise InputError(f"{name}={value!r} is not implemented. Pass {name}={only!r}.")
        if self.compatibility_layout:
            raise InputError(
                "compatibility_layout=True is not implemented: only umap-learn gives the "
                "coordinates of its own releases. Leave it out."
            )
        if y is not None and self.target_weight != 0:
            raise InputError(
                "A target y is not implemented: this UMAP is unsupervised. Leave y out, or pass "
                "target_weight=0 to ignore the y of a pipeline."
            )

    def _descent(self) -> Descent:
        min_dist = check_real("min_dist", self.min_dist, zero=True)
        if min_dist > (spread := check_real("spread", self.spread)):
            raise InputError(f"min_dist must be at most spread={spread}, got {min_dist}.")
        if self.a is None or self.b is None:
            curve = fitted_curve(min_dist, spread)
        else:
            curve = check_real("a", self.a), check_real("b", self.b)
        return Descent(
            *curve,
            check_real("learning_rate", self.learning_rate, zero=True),
            check_real("repulsion_strength", self.repulsion_strength, zero=True),
            check_integer("negative_sample_rate", self.negative_sample_rate, 0),
            clumps=min_dist == 0,
        )

    def _blend(self) -> tuple[float, float]:
        if (union := check_real("set_op_mix_ratio", self.set_op_mix_ratio, zero=True)) > 1:
            raise InputError(f"set_op_mix_ratio must be from 0 to 1, got {union}.")
        return check_real("local_connectivity", self.local_connectivity, zero=True), union

    def _reach(self) -> float:
        if self.disconnection_distance is None:
            return _FARTHEST.get(self.metric, math.inf)
        return check_real("disconnection_distance", self.disconnection_distance, infinite=True)

    def _reporting(self) -> AbstractContextManager[None]:
        shown: dict[str, int] = {}

        def show(stage: str, done: int, total: int) -> None:
            if shown.get(stage) != (tenths := 10 * done // max(total, 1)):
                shown[stage] = tenths
                print(f"UMAP: {stage}: {10 * tenths}%", file=sys.stderr)

        return progress.reporting(show) if self.verbose else nullcontext()


def _distinct(backend: Backend, metric: Metric, points: Array) -> tuple[Array, Array]:
    """Return the first row of each set of copies, and each row's place among those."""
    xp, found = backend.xp, neighbor_graph(backend, metric, points, 1).neighbors
    first = xp.where(found.reduced[:, 0] == 0, found.rows[:, 0], xp.arange(len(points)))
    return xp.unique(first, return_inverse=True)


def _read_init(init: Any, shape: tuple[int, int]) -> str | np.ndarray:
    if isinstance(init, str):
        return check_choice("init", init, INITS)
    places = to_host(read_matrix(init, "init")).astype(np.float64)
    if places.shape != shape or not np.isfinite(places).all():
        raise InputError(
            f"init must hold finite numbers in the shape (n_samples, n_components), {shape}, got "
            f"the shape {places.shape}."
        )
    return places


def _read_lists(given: Any, n: int, k: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the `k` nearest rows and distances of `precomputed_knn`, if it has any."""
    if not isinstance(given, tuple | list | None) or (given and len(given) not in (2, 3)):
        raise InputError("precomputed_knn must be a tuple of two arrays: (indices, distances).")
    if not given or given[0] is None:
        return None
    rows, distances = (to_host(read_matrix(each, "precomputed_knn")) for each in given[:2])
    if rows.shape != distances.shape or len(rows) != n or rows.shape[1] < min(k, n):
        raise InputError(
            f"precomputed_knn must have {n} rows of at least n_neighbors={k} indices and "
            f"distances, got the shapes {rows.shape} and {distances.shape}."
        )
    if rows.dtype.kind not in "iu" or rows.max() >= n or not (distances[rows >= 0] >= 0).all():
        raise InputError(
            f"precomputed_knn must be (indices, distances): whole numbers below {n}, then numbers "
            "of at least 0. nearest_neighbors returns them in the other order."
        )
    ascending = np.sort(rows, axis=1)
    if len(twice := np.argwhere((np.diff(ascending) == 0) & (ascending[:, 1:] >= 0))):
        raise InputError(f"precomputed_knn lists a neighbour of row {twice[0, 0]} twice.")
    distances = np.where(rows < 0, np.inf, distances.astype(np.float64))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    rows, distances = (np.take_along_axis(each, order, axis=1) for each in (rows, distances))
    return rows.astype(np.int32), distances
