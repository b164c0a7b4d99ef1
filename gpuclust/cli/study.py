"""Compare representations and tuned methods on a table, and write a report."""

import argparse
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from gpuclust.cli import estimators, reading, texts


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    reading.add_table(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="NAME.html",
        help="the report; the table is also written to NAME.scores.csv",
    )
    parser.add_argument(
        "--truth", metavar="COLUMN", help="known classes: they score the runs, and tune nothing"
    )
    reading.add_preparation(parser)
    texts.configure(parser, several=True)
    texts.add_assign_noise(parser)
    parser.add_argument("--metric", help="by default cosine for texts, and else euclidean")
    parser.add_argument(
        "--max-k",
        type=int,
        metavar="K",
        help="the most clusters of k-means: 20, or more if the data calls for it",
    )
    parser.add_argument("--seed", dest="random_state", type=int, default=0, metavar="SEED")
    estimators.add_device(parser)


def run(arguments: argparse.Namespace) -> None:
    """Read the file, run the study, print its verdict and write the report."""
    from gpuclust.cli.fitting import print_columns, print_field, progress_bar
    from gpuclust.files import formats
    from gpuclust.inputs.parameters import check_integer
    from gpuclust.study import study
    from gpuclust.study._report import table_path

    options, report = texts.options(arguments), arguments.output
    options["assign_noise"] = arguments.assign_noise
    if arguments.max_k is not None:
        options["k"] = range(2, check_integer("--max-k", arguments.max_k, 3) + 1)
    if arguments.lat and arguments.metric not in (None, "haversine"):
        raise ValueError("--lat and --lon measure along the Earth: leave out --metric.")
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The report's name must end in .html, got {report}.")
        for path in (report, table_path(report)):
            formats.check_writable(path, arguments.file)
        import_module("gpuclust.study._page")  # a missing extra is better met before the work
    preparation = reading.preparation(arguments, text=arguments.text)
    table = reading.read_table(arguments)
    truth, reserved = reading.read_truth(arguments, table)
    options["scale"] = preparation.scale  # the study scales, so that its verdict knows the units
    prepared = replace(preparation, scale=None).fit(table, reserved)
    print_field("rows", len(table))
    print_columns(prepared)
    with progress_bar():
        metric = prepared.metric or arguments.metric
        result = study(prepared.X, truth, metric=metric, columns=prepared.used, **options)
    result.notes += table.notes
    print(f"\n{result}\n", flush=True)
    if report:
        with progress_bar():
            result.save(report, f"Clusters in {arguments.file.name}")
    print_field("output", f"{report}, {table_path(report)}" if report else "none; -o saves it")
    for note in result.notes:
        print_field("note", note)
