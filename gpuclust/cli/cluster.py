"""Cluster the rows of a table or a matrix."""

import argparse

from gpuclust.cli import (
    auto,
    conditions,
    estimators,
    on_dask,
    places,
    reading,
    saving,
    scaling,
    texts,
)


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    reading.add_table(parser)
    reading.add_output(parser)
    saving.configure(parser)
    reading.add_preparation(parser)
    texts.configure(parser)
    texts.add_assign_noise(parser)
    conditions.configure(parser)
    estimators.add_estimator(parser)
    on_dask.configure(parser)


def run(arguments: argparse.Namespace) -> None:
    """Read the file, fit the estimator, write the labels and print a summary."""
    arguments = auto.set_aside(arguments)
    if arguments.scheduler is not None:
        return on_dask.run(arguments)
    from gpuclust.cli.fitting import (
        fit_with_progress,
        print_columns,
        print_ending,
        print_field,
        print_summary,
        progress_bar,
    )
    from gpuclust.files import formats

    if arguments.output:
        formats.check_output(arguments.output, arguments.file)
    arguments = conditions.checked(arguments)
    arguments, fields = texts.arranged(arguments, arguments.algorithm)
    fields |= conditions.time_fields(arguments)
    estimator = estimators.build_estimator(places.in_plain_numbers(arguments))
    saving.check(arguments, estimator)
    preparation = reading.preparation(
        arguments, cartesian=places.are_cartesian(arguments), **fields
    )
    table = reading.read_table(arguments)
    truth, reserved = reading.read_truth(arguments, table)
    with progress_bar():
        prepared = preparation.fit(table, reserved | conditions.reserved(arguments))
    table.notes += scaling.note_unlike_units(arguments, prepared)
    X = conditions.attach(arguments, table, prepared.X, estimator)
    print_field("rows", len(table))
    print_columns(prepared)
    texts.print_representation(prepared)
    with scaling.explaining_eps(arguments, prepared):
        arguments = auto.choose(arguments, estimator, X)
    if arguments.auto == "eps" and prepared.scaling is not None:
        print_field("repeat", f"with --eps {arguments.eps} --scale {prepared.scaling.scale}")
    print_field("algorithm", estimators.describe(arguments.algorithm, estimator, arguments))
    found, seconds = fit_with_progress(estimator, X)
    assigned = texts.with_noise_assigned(estimator, X, found) if arguments.assign_noise else found
    labels = prepared.spread(assigned)
    if arguments.output:
        formats.write_labels(arguments.output, table, labels)
    print_summary(estimator, labels, seconds)
    saving.save(arguments, estimator, prepared, found)
    print_ending(table, truth, labels, arguments.output)
