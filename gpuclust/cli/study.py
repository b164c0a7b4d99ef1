"""Compare representations and tuned methods on a table, and write a report."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from gpuclust.cli.files import read_truth
from gpuclust.cli.options import Device, Group, column, option
from gpuclust.cli.points import EMBEDDERS, REDUCTIONS, TEXTS, PointInput
from gpuclust.cli.summary import print_columns, print_field, print_notes, progress_bar


class _SeveralRepresentations(PointInput):
    embed: list[str] | None = option(
        EMBEDDERS, section=TEXTS, metavar="NAME", nargs="+", action="extend"
    )
    reduce: list[str] | None = option(
        "try each representation also after this",
        section=TEXTS,
        choices=REDUCTIONS,
        nargs="+",
        action="extend",
    )


class Options(Group):
    """The arguments of `gpuclust study`."""

    input: _SeveralRepresentations
    output: Path | None = option(
        "the report; the table is also written to NAME.scores.csv",
        "-o",
        "--output",
        metavar="NAME.html",
    )
    truth: str | None = column("known classes: they score the runs, and tune nothing")
    assign_noise: bool = option("give noise to the nearest cluster")
    metric: str | None = option("by default cosine for texts, and else euclidean")
    max_k: int | None = option(
        "the most clusters of k-means: 20, or more if the data calls for it", metavar="K"
    )
    seed: int = option(None, default=0)
    machine: Device


def run(options: Options) -> None:
    """Read the file, run the study, print its verdict and write the report."""
    from gpuclust.files import formats
    from gpuclust.inputs.parameters import check_integer
    from gpuclust.study import study
    from gpuclust.study._results import table_path

    source, report, steps, k = options.input, options.output, options.input.steps(), None
    if options.max_k is not None:
        k = range(2, check_integer("--max-k", options.max_k, 3) + 1)
    if source.lat and options.metric not in (None, "haversine"):
        raise ValueError("--lat and --lon measure along the Earth: leave out --metric.")
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The report's name must end in .html, got {report}.")
        for path in (report, table_path(report)):
            formats.check_writable(path, *source.paths)
        import_module("gpuclust.study._page")  # a missing extra is better met before the work
    preparation, table = source.preparation(options.metric), source.read()
    truth, reserved = read_truth(table, options.truth)
    # The study scales plain numbers, so that its verdict knows the units.
    kinds = [table.kind(name) for name in source.columns or () if table.has(name)]
    is_plain = not (source.categories or source.log or "date" in kinds)
    prepared = (replace(preparation, scale=None) if is_plain else preparation).fit(table, reserved)
    truth = None if truth is None else prepared.of_points(truth)
    print_field("rows", len(table))
    print_columns(prepared)
    with progress_bar():
        result = study(
            prepared.X,
            truth,
            **steps,
            assign_noise=options.assign_noise,
            scale=preparation.scale if is_plain and preparation.scale != "none" else None,
            metric=prepared.metric or options.metric,
            k=k,
            columns=prepared.coordinates,
            cache=not source.no_cache,
            random_state=options.seed,
            device=options.machine.device,
        )
    result.notes += table.notes
    print(f"\n{result}\n", flush=True)
    if report:
        with progress_bar():
            result.save(report, f"Clusters in {source.file.name}")
    print_field("output", f"{report}, {table_path(report)}" if report else "none; -o saves it")
    print_notes(result.notes)
