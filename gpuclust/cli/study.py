"""Compare representations and tuned methods on a table, and write a report."""

from importlib import import_module
from pathlib import Path
from typing import Any

from gpuclust.cli import lib, profile, saved
from gpuclust.cli.files import check_outputs, read_truth
from gpuclust.cli.options import Device, Group, column, option, written
from gpuclust.cli.points import EMBEDDERS, REDUCTIONS, TEXTS, PointInput
from gpuclust.cli.summary import print_columns, print_field, print_notes, print_rows, progress_bar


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
    output: Path | None = written(
        "the report; the table is also written to NAME.scores.csv", "NAME.html"
    )
    labels: Path | None = option(
        "write the rows with the best run's labels, as cluster -o does", metavar="OUT"
    )
    save: Path | None = option("keep the best run's model, for gpuclust predict", metavar="MODEL")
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
    source, report, steps, k = options.input, options.output, options.input.steps(), None
    shared: dict[str, Any] = {"cache": not source.no_cache, "device": options.machine.device}
    if options.max_k is not None:
        k = range(2, lib.check_integer("--max-k", options.max_k, 3) + 1)
    _check_outputs(options)
    preparation, table, problems = source.preparation(options.metric), source.read(), lib.Problems()
    truth, reserved = read_truth(table, options.truth, problems)
    texts = profile.read_texts(source, table, problems)
    prepared = preparation.fit(table, reserved, problems=problems)
    print_rows(table)
    print_columns(prepared)
    if steps["embed"] and not source.embed:
        steps["embed"] = [lib.usual_embedder(**shared), "tfidf"]
    with progress_bar():
        result = lib.study(
            profile.with_unused_categories(table, prepared),
            None if truth is None else prepared.of_points(truth),
            **steps,
            assign_noise=options.assign_noise,
            metric=options.metric,
            k=k,
            text=texts,
            random_state=options.seed,
            **shared,
        )
    result.notes += table.notes
    print(f"\n{result}\n", flush=True)
    if report:
        with progress_bar():
            result.save(report, f"Clusters in {source.file.name}")
    print_field("output", f"{report}, {lib.table_path(report)}" if report else "none; -o saves it")
    print_notes(result.notes)
    if options.labels or options.save:
        _keep_best(options, result, table)


def _check_outputs(options: Options) -> None:
    """Refuse, before any work is done, what could not be written."""
    inputs, outputs = options.input.paths, [options.labels, options.save]
    if report := options.output:
        if report.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The report's name must end in .html, got {report}.")
        outputs += [report, lib.table_path(report)]
        import_module("gpuclust.study._page")  # a missing extra is better met before the work
    check_outputs(outputs, *inputs)
    if options.labels:
        lib.formats.check_output(options.labels, *inputs)
    if options.save:
        saved.check_save(options.save)


def _keep_best(options: Options, result: "lib.Study", table: "lib.Table") -> None:
    """Write the labels and the model of the best run. Of several embeddings, that of the first."""
    if not result.best:
        raise ValueError("No run found clusters, so neither labels nor a model are written.")
    best, known = result.best[0], len(table.notes)
    print_field("kept", f"{best.method} on {best.representation} ({best.parameters})")
    if options.labels:
        lib.formats.write_labels(options.labels, table, result.source.spread(best.labels))
        print_field("labels", options.labels)
    if options.save:
        with progress_bar():
            estimator, prepared = result.refit(best)
        is_assigned = best.method.endswith("noise assigned")
        saved.save(options.save, estimator, prepared, estimator.labels_ if is_assigned else None)
    print_notes(table.notes[known:])
