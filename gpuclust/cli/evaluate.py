"""Score the clustering of a file's rows."""

import argparse
import json
from typing import TYPE_CHECKING

from gpuclust.cli import estimators, reading, texts

if TYPE_CHECKING:
    from gpuclust.files.table import Labels, Table


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    reading.add_table(parser)
    source = "a column of FILE, or a .npy or .csv file with a label for each row"
    parser.add_argument(
        "--labels", help=f"the clusters: {source}; by default the column that 'cluster' added last"
    )
    parser.add_argument("--truth", help=f"known classes, for the external scores: {source}")
    parser.add_argument(
        "--noise",
        choices=("exclude", "cluster", "singletons"),
        default="exclude",
        help="whether noise rows are left out (the default), one cluster, or a cluster each",
    )
    estimators.add_options(parser, "metric", "p", "random_state")
    parser.add_argument(
        "--scores", type=reading.names, metavar="A,B,...", help="by default all that apply"
    )
    parser.add_argument(
        "--no-baseline", action="store_true", help="do not score shuffled labels for comparison"
    )
    parser.add_argument(
        "--sample-size",
        type=_sample_size,
        default="auto",
        metavar="N",
        help="the rows from which scores over pairs are estimated: a number, all, or auto (the "
        "default), which takes all of up to 20,000",
    )
    reading.add_preparation(parser)
    texts.configure(parser)
    estimators.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    """Read, score and print."""
    from gpuclust.cli.fitting import print_columns, print_field, progress_bar
    from gpuclust.metrics import evaluate

    seen, fields = texts.arranged(arguments)
    metric, preparation = estimators.named_metric(seen), reading.preparation(arguments, **fields)
    table = reading.read_table(arguments)
    given = {"labels": _read_labels(table, "--labels", arguments.labels)}
    if arguments.truth:
        given["truth"] = _read_labels(table, "--truth", arguments.truth)
    # Labels among the coordinates would flatter the scores.
    reserved = {each.column: f"the {role}" for role, each in given.items() if each.column}
    with progress_bar():
        prepared = preparation.fit(table, reserved)
    if not prepared.used:
        raise ValueError("No coordinates are left beside the labels. FILE must hold the data.")
    if prepared.metric and arguments.metric not in (None, prepared.metric):
        raise ValueError(
            f"--lat and --lon need --metric {prepared.metric}, got {arguments.metric}."
        )
    with progress_bar():
        evaluation = evaluate(
            prepared.X,
            *(prepared.of_points(labels.values) for labels in given.values()),
            metric=prepared.metric or metric,
            noise=arguments.noise,
            scores=arguments.scores,
            baseline=not arguments.no_baseline,
            sample_size=arguments.sample_size,
            random_state=arguments.random_state or 0,
            device=arguments.device,
            **({} if arguments.p is None else {"p": arguments.p}),
        )
    evaluation.notes.extend(table.notes)
    sources = {role: labels.column or getattr(arguments, role) for role, labels in given.items()}
    if arguments.json:
        scale = prepared.scaling.scale if prepared.scaling else "none"
        read = {"columns": prepared.used, "scale": scale}
        print(json.dumps(read | sources | evaluation.to_dict(), indent=2))
        return
    print_columns(prepared)
    for role, source in sources.items():
        print_field(role, source)
    print(evaluation)


def _sample_size(text: str) -> int | str | None:
    if text in ("auto", "all"):
        return None if text == "all" else text
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number of rows, all or auto, got {text!r}")
    return int(text)


def _read_labels(table: "Table", flag: str, source: str | None) -> "Labels":
    from gpuclust.files import formats

    if source is None or not formats.names_a_table(source):
        return table.labels(source, flag)
    labels = formats.read_table(source).labels(None, flag)
    if (count := len(labels.values)) != len(table):
        raise ValueError(f"{flag} has {count:,} labels, but there are {len(table):,} rows.")
    return labels._replace(column=None)
