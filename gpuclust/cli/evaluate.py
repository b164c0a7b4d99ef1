"""Score the clustering of a file's rows."""

import argparse
import json
from typing import TYPE_CHECKING

from gpuclust.cli.estimators import Parameters, named_metric
from gpuclust.cli.options import Device, Group, names, option
from gpuclust.cli.points import PointInput
from gpuclust.cli.summary import print_columns, print_field, progress_bar

if TYPE_CHECKING:
    from gpuclust.files.table import Labels, Table

_SOURCE = "a column of FILE, or a .npy or .csv file with a label for each row"


def _sample_size(text: str) -> int | str | None:
    if text in ("auto", "all"):
        return None if text == "all" else text
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number of rows, all or auto, got {text!r}")
    return int(text)


class Options(Group):
    """The arguments of `gpuclust evaluate`."""

    input: PointInput
    labels: str | None = option(
        f"the clusters: {_SOURCE}; by default the column that 'cluster' added last"
    )
    truth: str | None = option(f"known classes, for the external scores: {_SOURCE}")
    noise: str = option(
        "whether noise rows are left out (the default), one cluster, or a cluster each",
        choices=("exclude", "cluster", "singletons"),
        default="exclude",
    )
    metric: str | None = Parameters.reuse("metric")
    p: float | None = Parameters.reuse("p")
    random_state: int | None = Parameters.reuse("random_state")
    scores: list[str] | None = option("by default all that apply", type=names, metavar="A,B,...")
    no_baseline: bool = option("do not score shuffled labels for comparison")
    sample_size: int | str | None = option(
        "the rows from which scores over pairs are estimated: a number, all, or auto (the "
        "default), which takes all of up to 20,000",
        type=_sample_size,
        default="auto",
        metavar="N",
    )
    machine: Device
    json: bool = option("print one JSON object")


def run(options: Options) -> None:
    """Read, score and print."""
    from gpuclust.metrics import evaluate

    steps = options.input.representation(
        options.metric, options.random_state, options.machine.device
    )
    metric = named_metric(options.input.metric_of_points(options.metric, options.p), options.p)
    preparation = options.input.preparation(options.metric, representation=steps)
    table = options.input.read()
    given = {"labels": _read_labels(table, "--labels", options.labels)}
    if options.truth:
        given["truth"] = _read_labels(table, "--truth", options.truth)
    # Labels among the coordinates would flatter the scores.
    reserved = {each.column: f"the {role}" for role, each in given.items() if each.column}
    with progress_bar():
        prepared = preparation.fit(table, reserved)
    if prepared.metric and options.metric not in (None, prepared.metric):
        raise ValueError(f"--lat and --lon need --metric {prepared.metric}, got {options.metric}.")
    with progress_bar():
        evaluation = evaluate(
            prepared.X,
            *(prepared.of_points(labels.values) for labels in given.values()),
            metric=prepared.metric or metric,
            noise=options.noise,
            scores=options.scores,
            baseline=not options.no_baseline,
            sample_size=options.sample_size,
            random_state=options.random_state or 0,
            device=options.machine.device,
            **({} if options.p is None else {"p": options.p}),
        )
    evaluation.notes.extend(table.notes)
    sources = {role: labels.column or getattr(options, role) for role, labels in given.items()}
    if options.json:
        read = {"columns": prepared.used, "scale": prepared.scale}
        print(json.dumps(read | sources | evaluation.to_dict(), indent=2))
        return
    print_columns(prepared)
    for role, source in sources.items():
        print_field(role, source)
    print(evaluation)


def _read_labels(table: "Table", flag: str, source: str | None) -> "Labels":
    from gpuclust.files import formats

    if source is None or not formats.names_a_table(source):
        return table.labels(source, flag)
    labels = formats.read_table(source).labels(None, flag)
    if (count := len(labels.values)) != len(table):
        raise ValueError(f"{flag} has {count:,} labels, but there are {len(table):,} rows.")
    return labels._replace(column=None)
