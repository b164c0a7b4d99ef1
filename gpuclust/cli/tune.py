"""Suggest DBSCAN's eps, HDBSCAN's smallest cluster, or the number of clusters."""

import json
from pathlib import Path
from typing import Any

from gpuclust.cli import lib
from gpuclust.cli.auto import SILHOUETTE_ROWS
from gpuclust.cli.estimators import Parameters, named_metric, quantity
from gpuclust.cli.files import check_picture, read_truth
from gpuclust.cli.options import Device, Group, column, flag, listed, option, whole_numbers
from gpuclust.cli.points import PointInput
from gpuclust.cli.summary import print_columns, print_field, print_notes, progress_bar

_OWN_OPTIONS = {
    "dbscan": ("grid", "eps", "min_samples"),
    "hdbscan": ("min_cluster_size", "min_samples"),
    "kmeans": ("n_clusters",),
}
_PLACES = "Distances are straight lines in km: up to 500 km, within 0.03% of those along the Earth."


class Options(Group):
    """The arguments of `gpuclust tune`."""

    input: PointInput
    algorithm: str | None = option(
        "gmm adds the BIC; by default what the options below concern, or dbscan and kmeans",
        "-a",
        "--algorithm",
        choices=("dbscan", "hdbscan", "kmeans", "gmm"),
    )
    grid: bool = option("score a grid of eps by min_samples")
    eps: list[str] | None = listed("the grid's radii")
    min_samples: list[int] | None = listed("several make a grid", type=whole_numbers)
    min_cluster_size: list[int] | None = listed(
        "hdbscan's; by default 5, 10, 20 and so on", type=whole_numbers
    )
    n_clusters: list[int] | None = option(
        "by default 1..15, and more if needed",
        "-k",
        "--n-clusters",
        type=whole_numbers,
        metavar="A..B",
    )
    metric: str | None = Parameters.reuse("metric")
    p: float | None = Parameters.reuse("p")
    covariance_type: str | None = Parameters.reuse("covariance_type")
    random_state: int | None = Parameters.reuse("random_state")
    truth: str | None = column(
        "known classes: never chosen by, but scored in a grid and for hdbscan"
    )
    sample_size: int = option(
        "the most rows behind a silhouette, %(default)s by default",
        default=SILHOUETTE_ROWS,
        metavar="N",
    )
    machine: Device
    plot: Path | None = option("draw to .png, .svg or .pdf", metavar="OUT")
    json: bool = option("print one JSON object")


def run(options: Options) -> None:
    """Read, search, print and draw."""
    source, places = options.input, options.input.lat is not None
    read = (lambda text: lib.units.kilometres(text, "--eps")) if places else quantity
    radii = None if options.eps is None else [*map(read, options.eps)]
    if options.plot:
        check_picture(options.plot, *source.paths)
    if places and (options.metric or options.p is not None):
        raise ValueError("--lat and --lon measure in kilometres: leave out --metric and --p.")
    steps = source.representation(options.metric, options.random_state, options.machine.device)
    metric = named_metric(source.metric_of_points(options.metric, options.p), options.p)
    asked, radius = _algorithms(options, metric), None if radii is None else "--eps"
    preparation = source.preparation(options.metric, radius, cartesian=places, representation=steps)
    table = source.read()
    truth, reserved = read_truth(table, options.truth)
    with progress_bar():
        prepared = preparation.fit(table, reserved)
        truth = None if truth is None else prepared.of_points(truth)
        results = {name: _tune(name, options, prepared.X, metric, radii, truth) for name in asked}
    notes = table.notes + [_PLACES] * places
    scale = prepared.scale
    if prepared.scaling and "dbscan" in results:
        notes.append(f"eps is a distance between scaled rows: pass it with --scale {scale}.")
    if options.json:
        plain = {name: result.to_dict() for name, result in results.items()}
        told = {"columns": prepared.used, "scale": scale, "notes": notes}
        print(json.dumps(told | plain, indent=2))
    else:
        print_field("rows", len(table))
        print_columns(prepared)
        print_field("metric", metric)
        print_notes(notes)
        for name, result in results.items():
            print(f"\n== {name} ==\n{result}")
    if options.plot:
        _draw(options.plot, list(results.values()))


def _algorithms(options: Options, metric: str) -> list[str]:
    given = [name for name in options.given() if any(name in o for o in _OWN_OPTIONS.values())]
    if options.covariance_type and options.algorithm != "gmm":
        raise ValueError("--covariance-type needs -a gmm.")
    if options.algorithm is None:
        both = ["dbscan", "kmeans"] if metric in ("euclidean", "cosine") else ["dbscan"]
        shared = {"min_samples"}  # which alone asks for dbscan
        asked = [name for name, own in _OWN_OPTIONS.items() if {*own} & {*given} - shared]
        if shared & {*given} and not {"dbscan", "hdbscan"} & {*asked}:
            asked.insert(0, "dbscan")
        return asked or both
    own = _OWN_OPTIONS[options.algorithm.replace("gmm", "kmeans")]
    if foreign := [name for name in given if name not in own]:
        raise ValueError(f"{flag(foreign[0])} does not apply to {options.algorithm}.")
    return [options.algorithm]


def _tune(name: str, options: Options, X: Any, metric: str, radii: Any, truth: Any) -> Any:
    """Search for the parameters of the algorithm of this `name`."""
    shared: dict[str, Any] = {"metric": metric, "device": options.machine.device}
    counts, size, tuning = options.min_samples, options.sample_size, lib.tuning
    if name in ("kmeans", "gmm"):
        if name == "gmm":  # which takes texts by Euclidean distance too
            shared.update(bic=True, metric=options.metric or "euclidean")
        shared.update(covariance_type=options.covariance_type or "full", sample_size=size)
        seed = options.random_state or 0
        return tuning.choose_k(X, options.n_clusters, random_state=seed, **shared)
    shared["metric_params"] = None if options.p is None else {"p": options.p}
    if name == "hdbscan":
        sizes = options.min_cluster_size
        return tuning.choose_min_cluster_size(
            X, sizes, counts, truth=truth, sample_size=size, **shared
        )
    if options.grid or radii or (counts is not None and len(counts) != 1):
        return tuning.dbscan_grid(X, radii, counts, truth=truth, sample_size=size, **shared)
    return tuning.suggest_eps(X, counts[0] if counts else None, **shared)


def _draw(path: Path, results: list[Any]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7 * len(results), 4.5), layout="constrained")
    for ax, result in zip(figure.subplots(1, len(results), squeeze=False)[0], results, strict=True):
        if isinstance(result, lib.tuning.KChoice):
            lib.plot.elbow(result, score="bic" if result.bic_k else "silhouette", ax=ax)
        elif isinstance(result, lib.tuning.SizeChoice):
            lib.plot.condensed_tree(result.model, ax=ax)
        elif isinstance(result, lib.tuning.DBSCANGrid):
            lib.plot.grid(result, ax=ax)
        else:
            lib.plot.k_distance(result, ax=ax)
    with lib.atomically(path) as draft:
        figure.savefig(draft, dpi=150)
