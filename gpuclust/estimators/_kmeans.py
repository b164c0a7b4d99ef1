"""k-means clustering."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from gpuclust.algorithms.blocks import Block
from gpuclust.algorithms.kmeans.blockwise_lloyd import BlockLloyd, Labels
from gpuclust.algorithms.kmeans.lloyd import Lloyd, Partition, inertia
from gpuclust.algorithms.kmeans.seeding import greedy_kmeans_plusplus, random_rows
from gpuclust.backend import effort
from gpuclust.backend.interface import Array
from gpuclust.backend.sparse.kmeans.centers import require_room_for_centers
from gpuclust.backend.sparse.rows import dense
from gpuclust.estimators._base import Estimator
from gpuclust.estimators._distances import pairwise_distances
from gpuclust.inputs import footprint
from gpuclust.inputs.arrays import gpu_of, read_matrix, result_dtype
from gpuclust.inputs.job import Job
from gpuclust.inputs.metrics import Metric, read_metric
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_enough_rows,
    check_flag,
    check_integer,
    check_real,
)
from gpuclust.inputs.results import require_host_room
from gpuclust.inputs.weights import point_weights, read_weights
from gpuclust.streaming import starts
from gpuclust.streaming.blocks import StreamedBlocks
from gpuclust.streaming.plan import Plan, planned

_SEEDINGS = {"k-means++": greedy_kmeans_plusplus, "random": random_rows}
_OBJECTIVES = {"euclidean": 1.0, "cosine": 0.5}
"""What one unit of squared distance between a metric's points adds to the inertia."""

_TYPICAL_ITERATIONS = 30


def _streamed_labels(blocks: StreamedBlocks, labels: Labels) -> np.ndarray:
    backend, found = blocks.backend, np.empty(blocks.n_rows, np.int32)

    def fill(block: Block) -> None:
        found[block.span] = backend.to_host(labels.of(backend, block))

    blocks.visit("labelling", fill)
    return found


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Exact k-means, with scikit-learn's interface.

    Each row goes to the centre that is nearest in float64, the lowest-numbered on a tie, and each
    centre is the mean of an exact sum. A seed gives the same labels and centres on every device.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, \
default="k-means++"
        Greedy k-means++, rows drawn by weight, the starting centres themselves, or a function
        `init(X, n_clusters, random_state=...)` that returns them.
    n_init : "auto" or int, default="auto"
        The number of starts; the least inertia wins. "auto" is 10 for "random" or a callable, and
        otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        A run stops when labels repeat, or when the summed squared shift of the centres is at most
        `tol` times the mean variance of the columns, over the rows that have weight.
    verbose : int, default=0
        If not 0, print the inertia in each iteration.
    random_state : int, RandomState or None, default=None
    copy_x : bool, default=True
        Ignored: `X` is never written to.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Ignored: bounds are used where they pay, and cannot change the answer.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: rows and centres are scaled to length 1.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "reference". `GPUCLUST_DEVICE` overrides "auto".

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
        Each row's nearest among `cluster_centers_`.
    inertia_ : float
        The weighted sum of squared Euclidean distances, or of cosine distances, to those centres.
    n_iter_ : int
    device_ : str
        Where the fit ran: "cpu", "cuda:N" or "reference".
    n_features_in_ : int
    feature_names_in_ : array of str
        Set if `X` had column names.

    Notes
    -----
    An iteration takes O(n_samples * n_clusters * n_features) time at most. Memory is
    O((n_samples + n_clusters) * n_features). A cluster that runs empty restarts at the row
    farthest from its centre.

    Unlike in scikit-learn, `cluster_centers_` are float64 for float32 input too, and a callable
    `init` sees `X` as it is, not centred. Sparse `X` gives the centres of its dense form.

    References
    ----------
    Lloyd (1982). Least squares quantization in PCM.
    Arthur and Vassilvitskii (2007). k-means++: the advantages of careful seeding.
    Dhillon and Modha (2001). Concept decompositions for large sparse text data using clustering.

    Examples
    --------
    >>> KMeans(2, random_state=0).fit([[0], [1], [10], [11]]).cluster_centers_
    array([[10.5],
           [ 0.5]])
    """

    _RANDOM_STARTS = 10
    cluster_centers_: Array
    labels_: Array
    _takes_sparse = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        device: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 gets a label and moves no centre.
        """
        self._check_parameters()
        metric, n_runs = read_metric(self.metric), self._count_runs()
        matrix = self._read(X, fitting=True)
        cost = footprint.of_centers(matrix.shape[1], int(self.n_clusters))
        with planned(self.device, self._fit_work(matrix, n_runs), metric, cost, matrix) as plan:
            best = plan.run(
                partial(self._fit_whole, plan, sample_weight, n_runs),
                partial(self._fit_streamed, n_runs),
                lambda host: read_weights(host, sample_weight, len(matrix)),
                self.random_state,
            )
            self.labels_ = plan.job.give(best.labels)
            self._keep_partition(plan.job, best)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster `X` as `fit` does, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster `X` as `fit` does, and return its distances to the centres."""
        return self.fit(X, sample_weight=sample_weight)._distances(X)

    def predict(self, X: Any) -> Array:
        """Return each row's nearest centre, as int32."""
        matrix = self._read(X, fitting=False)
        with self._beside_centers(matrix) as (plan, centers):
            job = plan.job
            return plan.run(
                lambda: job.give(job.backend.kmeans.center_search(plan.points()).assign(centers)),
                lambda blocks: _streamed_labels(blocks, Labels(job.backend.to_host(centers))),
            )

    def transform(self, X: Any) -> Array:
        """Return the distances, of shape (n_samples, n_clusters). float32 input gives float32."""
        return self._distances(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` under the fitted centres."""
        with self._beside_centers(self._read(X, fitting=False)) as (plan, centers):
            backend = plan.job.backend

            def squared(block: Block) -> float:
                labels = backend.kmeans.center_search(block.points).assign(centers)
                return inertia(backend, block.points, block.weights, centers, labels)

            return -self._objective(math.fsum(plan.by_rows(squared, sample_weight)))

    def _fit_whole(self, plan: Plan, sample_weight: Any, n_runs: int) -> Partition:
        require_room_for_centers(plan.job.backend, plan.matrices[0], int(self.n_clusters), copies=9)
        job, metric, (points, spread) = plan.job, plan.metric, plan.measured(self.tol > 0)
        weights = point_weights(job, sample_weight, points)
        start = self._starter(job, metric, points, weights, self.random_state)
        lloyd = Lloyd(job.backend, points, weights, spread, **self._loop_options())
        return lloyd.best(start() for _ in range(n_runs))

    def _fit_streamed(self, n_runs: int, blocks: StreamedBlocks) -> Partition:
        job, (matrix, _, metric, *_) = Job(blocks.backend, None), blocks.source
        k, init, rng = int(self.n_clusters), self.init, check_random_state(self.random_state)
        rows = np.broadcast_to(matrix, matrix.shape)  # read-only, as a copy might not fit

        def start() -> Array:
            if isinstance(init, str):
                return job.take(starts.seeds(blocks, init, k, rng))
            given = init(rows, k, random_state=rng) if callable(init) else init
            return self._read_centers(job, metric, given, matrix.shape[1])

        best = BlockLloyd(blocks, **self._loop_options()).best(start() for _ in range(n_runs))
        return best._replace(labels=_streamed_labels(blocks, best.labels))

    def _fit_work(self, matrix: Array, n_runs: int) -> float:
        """Estimate the work of a fit, or refuse a matrix with too few rows."""
        k = int(self.n_clusters)
        check_enough_rows(len(matrix), k)
        work = min(int(self.max_iter), _TYPICAL_ITERATIONS) * effort.assignment(matrix, k)
        seeded = isinstance(self.init, str) and self.init != "random"
        return n_runs * (work + seeded * effort.seeding(matrix, k))

    def _loop_options(self) -> dict[str, Any]:
        return {
            "max_iter": int(self.max_iter),
            "tol": float(self.tol),
            "spherical": self.metric == "cosine",
            "log": print if self.verbose else None,
        }

    def _keep_partition(self, job: Job, best: Partition) -> None:
        """End a fit with all of its result but the labels."""
        k = len(best.centers)
        self._metric_name, self._n_features_out = self.metric, k
        self.inertia_, self.n_iter_ = self._objective(best.inertia), best.n_iter
        self._store(job, cluster_centers_=best.centers)
        if best.n_used < k:
            warnings.warn(
                f"Number of distinct clusters ({best.n_used}) found smaller than n_clusters ({k}). "
                "Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _objective(self, squared: float) -> float:
        return squared * _OBJECTIVES[self._metric_name]

    def _distances(self, X: Any) -> Array:
        matrix, centers = self._read(X, fitting=False), self.cluster_centers_
        dtype, on_host = result_dtype(matrix), gpu_of(matrix) is None
        out = None
        if on_host:
            needed = len(matrix) * len(centers) * np.dtype(dtype).itemsize
            require_host_room(None, needed, "Transform fewer rows at a time, or use predict.")
            out = np.empty((len(matrix), len(centers)), dtype)
        found = pairwise_distances(matrix, centers, self._metric_name, device=self.device, out=out)
        return found.astype(dtype, copy=False)

    @contextmanager
    def _beside_centers(self, matrix: Array) -> Iterator[tuple[Plan, Array]]:
        """Plan a job for new rows, with the centres on its device."""
        centers = read_matrix(self.cluster_centers_, "cluster_centers_")
        if centers.shape[1] != matrix.shape[1]:
            raise InputError(
                f"cluster_centers_ has {centers.shape[1]} columns, but X has {matrix.shape[1]}."
            )
        metric, cost = read_metric(self._metric_name), footprint.of_centers(*centers.shape[::-1])
        work = effort.assignment(matrix, len(centers))
        with planned(self.device, work, metric, cost, matrix) as plan:
            yield plan, plan.job.take(centers, np.float64)

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters, 1)
        check_integer("max_iter", self.max_iter, 1)
        check_real("tol", self.tol, zero=True)
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        check_choice("metric", self.metric, _OBJECTIVES)
        if not isinstance(self.verbose, np.bool_):
            check_integer("verbose", self.verbose, 0)
        if isinstance(self.init, str):
            check_choice("init", self.init, _SEEDINGS)

    def _count_runs(self) -> int:
        named = isinstance(self.init, str)
        if isinstance(self.n_init, str) and self.n_init == "auto":
            careless = callable(self.init) or (named and self.init == "random")
            return self._RANDOM_STARTS if careless else 1
        if not isinstance(self.n_init, Integral) or int(self.n_init) < 1:
            raise InputError(
                f"n_init must be 'auto' or an integer of at least 1, got {self.n_init!r}."
            )
        if named or callable(self.init) or self.n_init == 1:
            return int(self.n_init)
        warnings.warn(
            "Explicit initial center position passed: performing only one init in KMeans instead "
            f"of n_init={self.n_init}.",
            RuntimeWarning,
            stacklevel=3,
        )
        return 1

    def _starter(
        self, job: Job, metric: Metric, points: Array, weights: Array | None, random_state: Any
    ) -> Callable[[], Array]:
        """Return a function that gives the float64 centres of the next start."""
        backend, k, init = job.backend, int(self.n_clusters), self.init
        checked = partial(self._read_centers, job, metric, n_features=points.shape[1])
        if not isinstance(init, str) and not callable(init):
            centers = checked(init)
            return lambda: centers
        rng = check_random_state(random_state)
        if callable(init):
            return lambda: checked(init(job.give(points).copy(), k, random_state=rng))
        seed = _SEEDINGS[init]
        return lambda: dense(points[seed(backend, points, k, weights, rng)]).astype(np.float64)

    def _read_centers(self, job: Job, metric: Metric, given: Any, n_features: int) -> Array:
        centers, k = dense(read_matrix(given, "init", sparse=True)), int(self.n_clusters)
        if centers.shape != (k, n_features):
            raise InputError(
                f"The shape of the initial centers {centers.shape} does not match the number "
                f"of clusters {k} and the number of features of the data {n_features}."
            )
        return metric.points(job.backend, job.points(centers, "init", np.float64), "init")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
