"""k-means clustering."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, field
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gpuclust.algorithms.blocks import Blocks
from gpuclust.algorithms.kmeans.fitting import (
    METHODS,
    Init,
    fit_kmeans,
    predict_kmeans,
    total_inertia,
)
from gpuclust.backend.interface import Array
from gpuclust.backend.reference.arrays import require_small
from gpuclust.backend.sparse.kmeans import require_room_for_centers
from gpuclust.backend.sparse.rows import dense
from gpuclust.estimators._base import Transformer, WeightedClusterer
from gpuclust.estimators._distances import pairwise_distances
from gpuclust.execution import effort, footprint
from gpuclust.execution.datasets import BlockJob, Dataset
from gpuclust.execution.job import Job
from gpuclust.execution.results import require_host_room
from gpuclust.inputs.arrays import gpu_of, read_matrix, result_dtype
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.parameters import (
    InputError,
    check_choice,
    check_enough_rows,
    check_flag,
    check_integer,
    check_real,
    stores_parameters,
)
from gpuclust.inputs.points import checked_points
from gpuclust.inputs.sparse import is_sparse
from gpuclust.inputs.weights import point_weights

OBJECTIVES = {"euclidean": 1.0, "cosine": 0.5}
"""What one unit of squared distance between a metric's points adds to the inertia."""

_TYPICAL_ITERATIONS = 30


@stores_parameters
class KMeans(Transformer, WeightedClusterer):
    """Exact k-means, with scikit-learn's interface.

    Each row goes to the centre that is nearest in float64, the lowest-numbered on a tie, and each
    centre is the mean of an exact sum. A seed gives the same labels and centres on every device.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, \
default="k-means++"
        Greedy k-means++, rows drawn by weight, the starting centres themselves, or a function
        `init(X, n_clusters, random_state=...)` that returns them. Over 256 seeds of dense rows
        are drawn in batches, twice as many as needed, and merged; "sequential-k-means++" keeps
        scikit-learn's draws for any number.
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
    cluster_centers_ : array of shape (n_clusters, n_features)
        float32 if `X` is, and else float64.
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

    Unlike in scikit-learn, float32 input is iterated in float64, with only the last centres
    rounded, and a callable `init` sees `X` as it is, not centred. Sparse `X` gives the centres of
    its dense form.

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

    n_clusters: int = 8
    _: KW_ONLY
    init: Any = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    verbose: int = 0
    random_state: int | np.random.RandomState | None = None
    copy_x: bool = True
    algorithm: str = "lloyd"
    metric: str = "euclidean"
    device: str = "auto"

    _RANDOM_STARTS = 10
    cluster_centers_: Array = field(init=False)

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
        k, tol = int(self.n_clusters), float(self.tol)
        check_enough_rows(len(matrix), k)
        data = Dataset(matrix, metric, sample_weight, point_weights, variance=tol > 0)
        needs = footprint.of_centers(matrix.shape[1], k)
        with self._open(n_runs * self._run_work(matrix), needs, data) as job:
            require_room_for_centers(job.backend, matrix, k, copies=9)
            if job.backend.name == "reference":  # or seeding in batches would run before it refuses
                require_small(len(matrix), k)
            # Seeding a generator is a noticeable part of a small fit, and given centres need none.
            draws = isinstance(self.init, str) or callable(self.init)
            rng = check_random_state(self.random_state) if draws else None
            init, log = self._init(job, matrix, rng), print if self.verbose else None
            dtype = result_dtype(matrix)
            best = job.run(fit_kmeans, init, n_runs, int(self.max_iter), tol, log, dtype, rng=rng)
            centers = best.centers.astype(dtype, copy=False)
            self._metric_name, self._n_features_out = self.metric, k
            self.inertia_, self.n_iter_ = best.inertia * OBJECTIVES[self.metric], best.n_iter
            self._store(job, labels_=best.labels, cluster_centers_=centers)
        if best.n_used < k:
            warnings.warn(
                f"Number of distinct clusters ({best.n_used}) found smaller than n_clusters ({k}). "
                "Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster `X` as `fit` does, and return its distances to the centres."""
        return self.fit(X, sample_weight=sample_weight)._distances(X)

    def predict(self, X: Any) -> Array:
        """Return each row's nearest centre, as int32."""
        data = Dataset(self._read(X, fitting=False), read_metric(self._metric_name))
        with self._beside_centers(data) as (job, centers):
            return job.give(job.run(predict_kmeans, centers))

    def transform(self, X: Any) -> Array:
        """Return the distances, of shape (n_samples, n_clusters). float32 input gives float32."""
        return self._distances(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` under the fitted centres."""
        matrix = self._read(X, fitting=False)
        data = Dataset(matrix, read_metric(self._metric_name), sample_weight, point_weights)
        with self._beside_centers(data) as (job, centers):
            return -job.run(total_inertia, centers) * OBJECTIVES[self._metric_name]

    def _run_work(self, matrix: Array) -> float:
        """Estimate the work of one run."""
        k = int(self.n_clusters)
        work = min(int(self.max_iter), _TYPICAL_ITERATIONS) * effort.assignment(matrix, k)
        seeded = isinstance(self.init, str) and self.init != "random"
        return work + seeded * effort.seeding(matrix, k)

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
    def _beside_centers(self, data: Dataset) -> Iterator[tuple[BlockJob, Array]]:
        """Start a job on new rows, with the centres on its device."""
        centers, width = (
            read_matrix(self.cluster_centers_, "cluster_centers_"),
            data.matrix.shape[1],
        )
        if centers.shape[1] != width:
            raise InputError(f"cluster_centers_ has {centers.shape[1]} columns, but X has {width}.")
        work = effort.assignment(data.matrix, len(centers))
        with self._open(work, footprint.of_centers(width, len(centers)), data) as job:
            yield job, job.take(centers, np.float64)

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters, 1)
        check_integer("max_iter", self.max_iter, 1)
        check_real("tol", self.tol, zero=True)
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        check_choice("metric", self.metric, OBJECTIVES)
        if not isinstance(self.verbose, np.bool_):
            check_integer("verbose", self.verbose, 0)
        if isinstance(self.init, str):
            check_choice("init", self.init, METHODS)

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

    def _init(self, job: Job, matrix: Array, rng: np.random.RandomState | None) -> Init:
        """Translate `init`. Centres that the caller gives, or computes, are checked."""
        k, init, n_features = int(self.n_clusters), self.init, matrix.shape[1]
        if isinstance(init, str) and init == "k-means++" and is_sparse(matrix):
            init = "sequential-k-means++"  # a trial reads only its own columns, and a mean is dense

        def given(blocks: Blocks) -> Array:
            raw = init(blocks.for_caller(job.give), k, random_state=rng) if callable(init) else init
            centers = dense(read_matrix(raw, "init", sparse=True))
            if centers.shape != (k, n_features):
                raise InputError(
                    f"The shape of the initial centers {centers.shape} does not match the number "
                    f"of clusters {k} and the number of features of the data {n_features}."
                )
            rows = checked_points(job.backend, centers, "init", np.float64)
            return read_metric(self.metric).points(job.backend, rows, "init")

        return Init(init if isinstance(init, str) else given, k, rng, self.metric == "cosine")
