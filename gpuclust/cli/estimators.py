"""The estimators that the command line can fit. A new one needs only a row in `ALGORITHMS`."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import gpuclust
from gpuclust.cli import lib
from gpuclust.cli.options import Group, flag, option, whole_numbers

AUTO = "auto"
_LENGTHS = ("eps", "cluster_selection_epsilon", "max_eps", "distance_threshold")
_NEEDING_EPS = ("dbscan", "gdbscan", "stdbscan")
# The others take places as points in space, because they need means or Euclidean distances.
ON_THE_SPHERE = (*_NEEDING_EPS, "hdbscan", "optics", "leiden", AUTO)
# The others need Euclidean distance, which ranks pairs of rows of length 1 as cosine does.
BY_COSINE = (*ON_THE_SPHERE, "diana", "kmeans")


class Algorithm(NamedTuple):
    """The name of an estimator in `gpuclust`, and those of its parameters that have flags."""

    estimator: str
    parameters: tuple[str, ...]
    renamed: Mapping[str, str] = MappingProxyType({})  # where the class has its own word for a flag


_NORM = ("metric", "p")
_STARTS = ("n_init", "max_iter", "tol", "random_state")
_SELECTION = ("cluster_selection_method", "cluster_selection_epsilon", "max_cluster_size")
_EXTRACTION = ("cluster_method", "xi", "eps", "min_cluster_size")
ALGORITHMS = {
    AUTO: Algorithm("AutoCluster", ("n_clusters", "metric", "random_state")),
    "dbscan": Algorithm("DBSCAN", ("eps", "min_samples", *_NORM)),
    "stdbscan": Algorithm("STDBSCAN", ("eps", "eps_time", "min_samples", *_NORM, "eps_value")),
    "gdbscan": Algorithm("GDBSCAN", ("eps", "eps_time", "min_weight", *_NORM)),
    "hdbscan": Algorithm("HDBSCAN", ("min_cluster_size", "min_samples", "metric", *_SELECTION)),
    "optics": Algorithm("OPTICS", ("min_samples", "max_eps", *_NORM, *_EXTRACTION)),
    "agglomerative": Algorithm(
        "AgglomerativeClustering", ("n_clusters", "distance_threshold", "linkage", *_NORM)
    ),
    "diana": Algorithm("DIANA", ("n_clusters", *_NORM)),
    "leiden": Algorithm("Leiden", ("resolution", "n_neighbors", *_NORM, "random_state")),
    "spectral": Algorithm(
        "SpectralClustering",
        ("n_clusters", "affinity", "n_neighbors", "gamma", "assign_labels", "random_state"),
    ),
    "kmeans": Algorithm("KMeans", ("n_clusters", "metric", "init", *_STARTS)),
    "minibatch-kmeans": Algorithm(
        "MiniBatchKMeans", ("n_clusters", "batch_size", "metric", "init", *_STARTS)
    ),
    "gmm": Algorithm(
        "GaussianMixture",
        ("n_clusters", "covariance_type", "reg_covar", "init", *_STARTS),
        {"n_clusters": "n_components", "init": "init_params"},
    ),
    "dec": Algorithm("DEC", ("n_clusters", "pretrain_steps", "batch_size", *_STARTS)),
}


def takes_weights(algorithm: str) -> bool:
    """Tell whether an algorithm's `fit` has the parameter `sample_weight`."""
    fit = getattr(gpuclust, ALGORITHMS[algorithm].estimator).fit
    return "sample_weight" in inspect.signature(fit).parameters


def quantity(text: str) -> float | str:
    """Read a length as a number if it is one. With a unit, or as "auto", it stays text."""
    try:
        return float(text)
    except ValueError:
        return text


def count_or_choices(text: str) -> int | str:
    """Read a whole number. "auto", and numbers to choose from such as 2..30, stay text."""
    if text == AUTO:
        return text
    counts = whole_numbers(text)
    return counts[0] if len(counts) == 1 else text


class Parameters(Group):
    """The algorithm and its parameters. None leaves the estimator's own default."""

    algorithm: str = option(
        "auto, the default, chooses the method and the number of clusters",
        "-a",
        "--algorithm",
        default=AUTO,
        choices=ALGORITHMS,
    )
    metric: str | None = option("such as euclidean (the default) or cosine")
    p: float | None = option("the power of --metric minkowski")
    eps: float | str | None = option(
        "the radius of a neighbourhood; for places such as 25km; or auto", type=quantity
    )
    eps_time: str | None = option("the radius in --time: such as 7d or 90min, or a plain number")
    eps_value: float | None = option("how far a row's --value may lie from its cluster's mean")
    min_weight: float | None = option("the total --weight, or rows, of a dense neighbourhood")
    min_samples: int | None = option(
        "the rows, itself included, that make a row's neighbourhood dense"
    )
    min_cluster_size: int | None = option("the fewest rows that make a cluster")
    max_cluster_size: int | None = option("the most rows in a cluster")
    cluster_selection_method: str | None = option("eom for the most stable clusters, or leaf")
    cluster_selection_epsilon: float | str | None = option(
        "splits below this distance are undone", type=quantity
    )
    max_eps: float | str | None = option(
        "rows farther apart than this do not reach each other", type=quantity
    )
    cluster_method: str | None = option(
        "xi for steep changes in reachability, or dbscan with --eps"
    )
    xi: float | None = option("the least relative change in reachability that is steep")
    n_clusters: int | str | None = option(
        "the number of clusters; or auto, or a range to choose from such as 2..30",
        "--n-clusters",
        "-k",
        type=count_or_choices,
    )
    linkage: str | None = option("ward, average, complete, single, weighted, centroid or median")
    distance_threshold: float | str | None = option(
        "merge clusters while they are closer than this", type=quantity
    )
    resolution: float | None = option("higher for more and smaller clusters; 1 by default")
    n_neighbors: int | None = option("the rows, itself included, to which a row is linked")
    affinity: str | None = option("nearest_neighbors (the default), or a kernel such as rbf")
    gamma: float | None = option("the coefficient of the kernel, which is rbf unless named")
    assign_labels: str | None = option("kmeans, discretize or cluster_qr")
    init: str | None = option("k-means++ or random; for gmm also kmeans or random_from_data")
    n_init: int | None = option("the number of starts, of which the best is kept")
    max_iter: int | None = option("the most iterations of one start")
    tol: float | None = option("the change (of centres, likelihood or labels) at which to stop")
    batch_size: int | None = option("the rows of one step")
    covariance_type: str | None = option("full (the default), tied, diag or spherical")
    reg_covar: float | None = option("what is added to every variance")
    pretrain_steps: int | None = option("the batches that pre-train the autoencoder")
    random_state: int | None = option("the seed, 0 by default", "--random-state", "--seed")

    @classmethod
    def arguments(cls) -> Iterator[dict[str, Any]]:
        """Put the options in one section, and name in the help of each the algorithms it serves."""
        for declared in super().arguments():
            name = declared["flags"][0]
            if users := [k for k, row in ALGORITHMS.items() if name in map(flag, row.parameters)]:
                declared["help"] = f"{', '.join(users)}: {declared['help']}"
            yield declared | {"section": ("algorithm", "Defaults are scikit-learn's.")}

    @property
    def lengths(self) -> dict[str, float | str]:
        """The distances that were given, by name."""
        given = {name: getattr(self, name) for name in _LENGTHS if getattr(self, name) is not None}
        return {name: value for name, value in given.items() if (name, value) != ("eps", AUTO)}

    @property
    def radius_flag(self) -> str | None:
        """The flag of the first distance that was given, if any."""
        return next(map(flag, self.lengths), None)

    def keywords(self, places: bool) -> dict[str, Any]:
        """Return the keyword arguments of the estimator, in which "auto" is still to be replaced.

        With `places`, lengths such as 25km come in the unit of the points, with their metric.
        """
        row, plain = ALGORITHMS[self.algorithm], self._in_plain_numbers(places)
        given = {name: getattr(plain, name) for name in plain.given() if name != "algorithm"}
        if foreign := [name for name in given if name not in row.parameters]:
            raise ValueError(
                f"{flag(foreign[0])} does not apply to {self.algorithm}, which takes "
                f"{', '.join(map(flag, row.parameters))}."
                + " Name another algorithm with -a."
                * (self.algorithm == AUTO)
            )
        if "random_state" in row.parameters:
            given.setdefault("random_state", 0)
        if self.algorithm == AUTO and isinstance(counts := given.get("n_clusters"), str):
            raise ValueError(
                f"-k {counts} chooses for an algorithm that needs a number, such as -a kmeans. "
                "Leave -k out to have the method chosen as well."
            )
        if "distance_threshold" in given:
            given.setdefault("n_clusters", None)
        if "p" in given:
            given["metric"] = named_metric(plain.metric, plain.p)
        if self.algorithm == "spectral":  # a kernel is cubic, and needs a gamma that suits the data
            given.setdefault("affinity", "rbf" if "gamma" in given else "nearest_neighbors")
        if self.algorithm == "gdbscan":
            given.pop("eps_time", None)  # `Conditions.attach` makes it a further condition
            metric = {name: given.pop(name) for name in ("metric", "p") if name in given}
            given["neighborhood"] = [gpuclust.Within(given.pop("eps", 0.5), **metric)]
        return {row.renamed.get(name, name): value for name, value in given.items()}

    def _in_plain_numbers(self, places: bool) -> Self:
        if not places:
            for name, value in self.lengths.items():
                if isinstance(value, str):
                    raise ValueError(
                        f"{flag(name)} {value} is no plain number. A unit such as km needs "
                        "places: name their columns with --lat and --lon."
                    )
            return self
        if self.p is not None or self.metric not in (None, "haversine"):
            raise ValueError("--lat and --lon measure along the Earth: leave out --metric and --p.")
        if self.algorithm in _NEEDING_EPS and self.eps is None:
            raise ValueError("Places need a radius with its unit, such as --eps 25km.")
        on_sphere = self.algorithm in ON_THE_SPHERE
        unit = lib.units.EARTH_RADIUS_KM if on_sphere else 1
        lengths: dict[str, Any] = {
            name: lib.units.kilometres(str(value), flag(name)) / unit
            for name, value in self.lengths.items()
        }
        return replace(self, metric="haversine" if on_sphere else None, **lengths)


def named_metric(metric: str | None, p: float | None) -> str:
    """Return the metric that --metric and --p ask for."""
    if p is not None and metric not in (None, "minkowski", "p"):
        raise ValueError(f"--p applies only to --metric minkowski, not to {metric}.")
    return metric or ("euclidean" if p is None else "minkowski")


def flag_values(name: str, estimator: Any, typed: Parameters | None = None) -> dict[str, Any]:
    """Return the value of each of an algorithm's flags, defaults included.

    Values with a unit are as they were `typed`.
    """
    row = ALGORITHMS[name]
    values = {key: getattr(estimator, row.renamed.get(key, key), None) for key in row.parameters}
    for key, value in values.items():
        text = getattr(typed, key, None)
        values[key] = text if isinstance(text, str) or value is None else value
    return {key: value for key, value in values.items() if value is not None}


def describe(name: str, estimator: Any, typed: Parameters | None = None) -> str:
    """Return the algorithm with its `flag_values`."""
    shown = (f"{key}={value}" for key, value in flag_values(name, estimator, typed).items())
    return f"{name} ({', '.join(shown)})"
