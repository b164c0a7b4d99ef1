"""The estimators that the command line can fit. A new one needs only a row in `ALGORITHMS`."""

import argparse
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import gpuclust

AUTO = "auto"


class Option(NamedTuple):
    """How an estimator's parameter is read. Its flag is its name with dashes, or an alias."""

    type: Callable[[str], Any]
    help: str
    aliases: tuple[str, ...] = ()
    default: Any = None  # None leaves the estimator's own
    replaces: str | None = None  # a parameter that must be None when this one is given


class Algorithm(NamedTuple):
    """The name of an estimator in `gpuclust`, and those of its parameters that have flags."""

    estimator: str
    parameters: tuple[str, ...]
    renamed: Mapping[str, str] = MappingProxyType({})  # where the class has its own word for a flag
    arrange: Callable[..., dict[str, Any]] = dict  # turns the flags' values into the class's own


def quantity(text: str) -> float | str:
    """Read a length as a number if it is one. With a unit it stays text, for `places` to read."""
    try:
        return float(text)
    except ValueError:
        return text


def count_or_auto(text: str) -> int | str:
    """Read a whole number, or "auto", which `gpuclust.cli.auto` later replaces with one."""
    return text if text == AUTO else int(text)


def _with_neighborhood(**given: Any) -> dict[str, Any]:
    """Return GDBSCAN's parameters. `conditions.attach` later adds conditions on other columns."""
    metric = {name: given[name] for name in ("metric", "p") if name in given}
    arranged = {"neighborhood": [gpuclust.Within(given.get("eps", 0.5), **metric)]}
    return arranged | {name: given[name] for name in ("min_weight",) if name in given}


OPTIONS = {
    "metric": Option(str, "such as euclidean (the default) or cosine"),
    "p": Option(float, "the power of --metric minkowski"),
    "eps": Option(quantity, "the radius of a neighbourhood; for places such as 25km; or auto"),
    "eps_time": Option(str, "the radius in --time: such as 7d or 90min, or a plain number"),
    "eps_value": Option(float, "how far a row's --value may lie from its cluster's mean"),
    "min_weight": Option(float, "the total --weight, or rows, of a dense neighbourhood"),
    "min_samples": Option(int, "the rows, itself included, that make a row's neighbourhood dense"),
    "min_cluster_size": Option(int, "the fewest rows that make a cluster"),
    "max_cluster_size": Option(int, "the most rows in a cluster"),
    "cluster_selection_method": Option(str, "eom for the most stable clusters, or leaf"),
    "cluster_selection_epsilon": Option(quantity, "splits below this distance are undone"),
    "max_eps": Option(quantity, "rows farther apart than this do not reach each other"),
    "cluster_method": Option(str, "xi for steep changes in reachability, or dbscan with --eps"),
    "xi": Option(float, "the least relative change in reachability that is steep"),
    "n_clusters": Option(count_or_auto, "the number of clusters, or auto", ("-k",)),
    "linkage": Option(str, "ward, average, complete, single, weighted, centroid or median"),
    "distance_threshold": Option(
        quantity, "merge clusters while they are closer than this", replaces="n_clusters"
    ),
    "init": Option(str, "k-means++ or random; for gmm also kmeans or random_from_data"),
    "n_init": Option(int, "the number of starts, of which the best is kept"),
    "max_iter": Option(int, "the most iterations of one start"),
    "tol": Option(float, "the change (of centres, likelihood or labels) at which to stop"),
    "batch_size": Option(int, "the rows of one step"),
    "covariance_type": Option(str, "full (the default), tied, diag or spherical"),
    "reg_covar": Option(float, "what is added to every variance"),
    "pretrain_steps": Option(int, "the batches that pre-train the autoencoder"),
    "random_state": Option(int, "the seed, 0 by default", ("--seed",), default=0),
}
ALGORITHMS = {
    "dbscan": Algorithm("DBSCAN", ("eps", "min_samples", "metric", "p")),
    "stdbscan": Algorithm(
        "STDBSCAN", ("eps", "eps_time", "min_samples", "metric", "p", "eps_value")
    ),
    "gdbscan": Algorithm(
        "GDBSCAN", ("eps", "eps_time", "min_weight", "metric", "p"), arrange=_with_neighborhood
    ),
    "hdbscan": Algorithm(
        "HDBSCAN",
        (
            "min_cluster_size",
            "min_samples",
            "metric",
            "cluster_selection_method",
            "cluster_selection_epsilon",
            "max_cluster_size",
        ),
    ),
    "optics": Algorithm(
        "OPTICS",
        (
            "min_samples",
            "max_eps",
            "metric",
            "p",
            "cluster_method",
            "xi",
            "eps",
            "min_cluster_size",
        ),
    ),
    "agglomerative": Algorithm(
        "AgglomerativeClustering", ("n_clusters", "distance_threshold", "linkage", "metric", "p")
    ),
    "diana": Algorithm("DIANA", ("n_clusters", "metric", "p")),
    "kmeans": Algorithm(
        "KMeans", ("n_clusters", "metric", "init", "n_init", "max_iter", "tol", "random_state")
    ),
    "minibatch-kmeans": Algorithm(
        "MiniBatchKMeans",
        ("n_clusters", "batch_size", "init", "n_init", "max_iter", "tol", "random_state"),
    ),
    "gmm": Algorithm(
        "GaussianMixture",
        (
            "n_clusters",
            "covariance_type",
            "reg_covar",
            "init",
            "n_init",
            "max_iter",
            "tol",
            "random_state",
        ),
        {"n_clusters": "n_components", "init": "init_params"},
    ),
    "dec": Algorithm(
        "DEC",
        ("n_clusters", "pretrain_steps", "batch_size", "n_init", "max_iter", "tol", "random_state"),
    ),
}


def add_device(parser: argparse.ArgumentParser) -> None:
    """Add --device and --memory-budget."""
    parser.add_argument(
        "--device", default="auto", help="auto (the default), cpu, cuda, cuda:N or reference"
    )
    parser.add_argument(
        "--memory-budget",
        metavar="SIZE",
        help="the most memory to use on the device, such as 8GB; larger data streams in blocks",
    )


def add_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add some of `OPTIONS` to a command that has no --algorithm to name in their help."""
    for name in names:
        option = OPTIONS[name]
        parser.add_argument(flag(name), *option.aliases, type=option.type, help=option.help)


def add_estimator(parser: argparse.ArgumentParser) -> None:
    """Add --algorithm, every algorithm's parameters, and --device."""
    group = parser.add_argument_group("algorithm", "Defaults are scikit-learn's.")
    group.add_argument("-a", "--algorithm", required=True, choices=ALGORITHMS)
    for name, option in OPTIONS.items():
        users = ", ".join(key for key, row in ALGORITHMS.items() if name in row.parameters)
        group.add_argument(
            flag(name), *option.aliases, type=option.type, help=f"{users}: {option.help}"
        )
    add_device(parser)


def build_estimator(arguments: argparse.Namespace) -> Any:
    """Return the unfitted estimator that the arguments describe."""
    algorithm = ALGORITHMS[arguments.algorithm]
    parameters = {}
    for name, option in OPTIONS.items():
        value = getattr(arguments, name)
        if name in algorithm.parameters:
            parameters[name] = option.default if value is None else value
        elif value is not None:
            raise ValueError(
                f"{flag(name)} does not apply to {arguments.algorithm}, which takes "
                f"{', '.join(map(flag, algorithm.parameters))}."
            )
    given = {name: value for name, value in parameters.items() if value is not None}
    for replaced in filter(None, [OPTIONS[name].replaces for name in given]):
        given.setdefault(replaced, None)
    if "p" in given:
        given["metric"] = named_metric(arguments)
    given = {algorithm.renamed.get(name, name): value for name, value in given.items()}
    return getattr(gpuclust, algorithm.estimator)(
        **algorithm.arrange(**given), device=arguments.device
    )


def named_metric(arguments: argparse.Namespace) -> str:
    """Return the metric that --metric and --p ask for."""
    if arguments.p is not None and arguments.metric not in (None, "minkowski", "p"):
        raise ValueError(f"--p applies only to --metric minkowski, not to {arguments.metric}.")
    return arguments.metric or ("euclidean" if arguments.p is None else "minkowski")


def describe(name: str, estimator: Any, typed: argparse.Namespace | None = None) -> str:
    """Return the algorithm with the value of each of its flags, defaults included.

    Values with a unit are shown as they were `typed`.
    """
    row = ALGORITHMS[name]
    values = {key: getattr(estimator, row.renamed.get(key, key), None) for key in row.parameters}
    for key, value in values.items():
        text = getattr(typed, key, None)
        values[key] = text if isinstance(text, str) or value is None else value
    shown = (f"{key}={value}" for key, value in values.items() if value is not None)
    return f"{name} ({', '.join(shown)})"


def flag(name: str) -> str:
    """Return the option that sets a parameter."""
    return "--" + name.replace("_", "-")
