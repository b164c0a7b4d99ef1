"""Suggest eps and min_samples for DBSCAN, and the number of clusters."""

import argparse
import json
from pathlib import Path
from typing import Any

from gpuclust.cli import auto, estimators, reading, texts

_OWN_OPTIONS = {"dbscan": ("grid", "eps", "min_samples"), "kmeans": ("n_clusters",)}
_PICTURES = (".png", ".svg", ".pdf")
_PLACES = "Distances are straight lines in km: up to 500 km, within 0.03% of those along the Earth."


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    reading.add_table(parser)
    parser.add_argument(
        "-a",
        "--algorithm",
        choices=("dbscan", "kmeans", "gmm"),
        help="gmm adds the BIC; by default what the options below concern, or dbscan and kmeans",
    )
    parser.add_argument("--grid", action="store_true", help="score a grid of eps by min_samples")
    parser.add_argument("--eps", type=reading.names, metavar="A,B,...", help="the grid's radii")
    parser.add_argument(
        "--min-samples", type=whole_numbers, metavar="A,B,...", help="several make a grid"
    )
    parser.add_argument(
        "-k",
        "--n-clusters",
        type=whole_numbers,
        metavar="A..B",
        help="by default 1..15, and more if needed",
    )
    estimators.add_options(parser, "metric", "p", "covariance_type", "random_state")
    parser.add_argument(
        "--truth", metavar="COLUMN", help="known classes: never chosen by, but scored in a grid"
    )
    parser.add_argument(
        "--sample-size",
        type=int,
        default=auto.SILHOUETTE_ROWS,
        metavar="N",
        help="the most rows behind a silhouette, %(default)s by default",
    )
    reading.add_preparation(parser)
    texts.configure(parser)
    estimators.add_device(parser)
    parser.add_argument("--plot", type=Path, metavar="OUT", help="draw to .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def whole_numbers(text: str) -> list[int]:
    """Read a list such as 5,10,25, in which 2..8 stands for a range with both its ends."""
    try:
        ends = [[int(end) for end in part.split("..", 1)] for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write 5,10,25 or 2..8, not {text!r}") from None
    return [number for pair in ends for number in range(pair[0], pair[-1] + 1)]


def run(arguments: argparse.Namespace) -> None:
    """Read, search, print and draw."""
    from gpuclust.cli.fitting import print_columns, print_field, progress_bar

    radii = _checked_radii(arguments)
    if arguments.plot:
        _check_picture(arguments.plot)
    if arguments.lat is not None and (arguments.metric or arguments.p is not None):
        raise ValueError("--lat and --lon measure in kilometres: leave out --metric and --p.")
    seen, fields = texts.arranged(arguments)
    metric = estimators.named_metric(seen)
    algorithms = _algorithms(arguments, metric)
    preparation = reading.preparation(arguments, cartesian=arguments.lat is not None, **fields)
    table = reading.read_table(arguments)
    truth, reserved = reading.read_truth(arguments, table)
    with progress_bar():
        prepared = preparation.fit(table, reserved)
        truth = None if truth is None else prepared.of_points(truth)
        results = {
            name: _tune_dbscan(arguments, prepared.X, metric, radii, truth)
            if name == "dbscan"
            else _tune_k(arguments, prepared.X, metric)
            for name in algorithms
        }
    notes = table.notes + [_PLACES] * (arguments.lat is not None)
    scale = prepared.scaling.scale if prepared.scaling else "none"
    if prepared.scaling and "dbscan" in results:
        notes.append(f"eps is a distance between scaled rows: pass it with --scale {scale}.")
    if arguments.json:
        plain = {name: result.to_dict() for name, result in results.items()}
        print(
            json.dumps({"columns": prepared.used, "scale": scale, "notes": notes} | plain, indent=2)
        )
    else:
        print_field("rows", len(table))
        print_columns(prepared)
        print_field("metric", metric)
        for note in notes:
            print_field("note", note)
        for name, result in results.items():
            print(f"\n== {name} ==\n{result}")
    if arguments.plot:
        _draw(arguments.plot, list(results.values()))


def _algorithms(arguments: argparse.Namespace, metric: str) -> list[str]:
    given = {
        algorithm: [name for name in names if getattr(arguments, name) not in (None, False)]
        for algorithm, names in _OWN_OPTIONS.items()
    }
    if arguments.covariance_type and arguments.algorithm != "gmm":
        raise ValueError("--covariance-type needs -a gmm.")
    if arguments.algorithm is None:
        both = ["dbscan", "kmeans"] if metric in ("euclidean", "cosine") else ["dbscan"]
        return [algorithm for algorithm, names in given.items() if names] or both
    if foreign := given["kmeans" if arguments.algorithm == "dbscan" else "dbscan"]:
        raise ValueError(f"{estimators.flag(foreign[0])} does not apply to {arguments.algorithm}.")
    return [arguments.algorithm]


def _checked_radii(arguments: argparse.Namespace) -> list[Any] | None:
    from gpuclust.files.units import kilometres

    if arguments.eps is None:
        return None
    if arguments.lat is not None:
        return [kilometres(text, "--eps") for text in arguments.eps]
    return [estimators.quantity(text) for text in arguments.eps]


def _tune_dbscan(
    arguments: argparse.Namespace, X: Any, metric: str, radii: list[Any] | None, truth: Any
) -> Any:
    from gpuclust.tuning import dbscan_grid, suggest_eps

    counts = arguments.min_samples
    options = {"metric": metric, "p": arguments.p, "device": arguments.device}
    if arguments.grid or radii or (counts is not None and len(counts) != 1):
        size = arguments.sample_size
        return dbscan_grid(X, radii, counts, truth=truth, sample_size=size, **options)
    return suggest_eps(X, counts and counts[0], **options)


def _tune_k(arguments: argparse.Namespace, X: Any, metric: str) -> Any:
    from gpuclust.tuning import choose_k

    is_mixture = arguments.algorithm == "gmm"
    return choose_k(
        X,
        arguments.n_clusters,
        metric=(arguments.metric or "euclidean") if is_mixture else metric,
        bic=is_mixture,
        covariance_type=arguments.covariance_type or "full",
        random_state=arguments.random_state or 0,
        sample_size=arguments.sample_size,
        device=arguments.device,
    )


def _check_picture(path: Path) -> None:
    """Fail before the search rather than after it."""
    from gpuclust.inputs.extras import import_extra

    if path.suffix.lower() not in _PICTURES or not path.parent.is_dir():
        raise ValueError(f"--plot needs a .png, .svg or .pdf in a folder that exists, got {path}.")
    import_extra("matplotlib", "plot", "--plot")


def _draw(path: Path, results: list[Any]) -> None:
    from matplotlib.figure import Figure

    from gpuclust import plot, tuning
    from gpuclust.files.atomic import atomically

    figure = Figure(figsize=(7 * len(results), 4.5), layout="constrained")
    for ax, result in zip(figure.subplots(1, len(results), squeeze=False)[0], results, strict=True):
        if isinstance(result, tuning.KChoice):
            plot.elbow(result, score="bic" if result.bic_k else "silhouette", ax=ax)
        elif isinstance(result, tuning.DBSCANGrid):
            plot.grid(result, ax=ax)
        else:
            plot.k_distance(result, ax=ax)
    with atomically(path) as draft:
        figure.savefig(draft, dpi=150)
