"""The progress bar, and the lines "name: value" with which commands sum up their results."""

import shlex
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from gpuclust import progress
from gpuclust.cli import lib

_MOST_SIZES = 10
_collected = ContextVar[list[tuple[str, str]] | None]("gpuclust_summary", default=None)


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the library's progress, but only on a terminal."""
    from tqdm import tqdm

    style = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc="starting", total=1, bar_format=style, leave=False, disable=None) as bar:

        def show(stage: str, done: int, total: int) -> None:
            if stage != bar.desc or done < bar.n:
                bar.set_description_str(stage, refresh=False)
                bar.reset(total)
            bar.total = total
            bar.update(done - bar.n)

        with progress.reporting(None if bar.disable else show):
            yield


def fit_with_progress(estimator: Any, X: Any, **arguments: Any) -> tuple["lib.ndarray", float]:
    """Return the labels and the seconds taken."""
    with progress_bar():
        start = time.perf_counter()
        return estimator.fit_predict(X, **arguments), time.perf_counter() - start


def print_field(name: str, value: object) -> None:
    """Print one line of a summary."""
    if (fields := _collected.get()) is None:
        print(f"{name + ':':<11}{value}", flush=True)
    else:
        fields.append((name, str(value)))


@contextmanager
def collecting(wanted: bool) -> Iterator[list[tuple[str, str]]]:
    """Yield a list which, if `wanted`, takes the lines of the summary in place of the screen."""
    fields: list[tuple[str, str]] = []
    token = _collected.set(fields if wanted else None)
    try:
        yield fields
    finally:
        _collected.reset(token)


def print_notes(notes: Iterable[str]) -> None:
    """Print a line for each note."""
    for note in notes:
        print_field("note", note)


def without_labels(notes: Iterable[str]) -> list[str]:
    """Reword a table's notes for a command that gives its rows no labels."""
    skipped = (note.replace("skipped and labelled -3", "skipped") for note in notes)
    return [note.replace("get the label -1", "are left out") for note in skipped]


def print_rows(table: "lib.Table") -> None:
    """Print the number of rows, and the files if there are several."""
    print_field("rows", len(table))
    if len(paths := [*table.sources]) > 1:
        print_field("files", f"{len(paths)}, from {paths[0]} to {paths[-1]}")


def print_columns(prepared: "lib.Prepared", has_categories: bool = True) -> None:
    """Print the columns that are used, why the others are not, and how they were scaled.

    `has_categories` says that the command has the option --categories.
    """
    treated = _treatments(prepared)
    print_field("columns", lib.listing([name + treated.get(name, "") for name in prepared.used]))
    if prepared.left_out:
        print_field("not used", lib.listing([f"{name} ({why})" for name, why in prepared.left_out]))
    unused = [name for name, why in prepared.left_out if why in ("categories", "dates")]
    if unused and has_categories:
        print_field("could add", f"--categories {shlex.quote(','.join(unused))}")
    if (scaling := prepared.scaling) is not None and scaling.scale == "auto":
        print_field("scale", f"{scaling.description}; --scale none keeps them raw")
    elif scale := scaling.scale if scaling else prepared.preparation.scale:
        print_field("scale", scale)


def _treatments(prepared: "lib.Prepared") -> dict[str, str]:
    """Return what to say after the name of each column that is no plain number."""
    fitted, kinds = prepared.preparation, {"date": " (as time)", "flag": " (yes or no)"}
    said = {each.name: kinds.get(each.kind, "") for each in prepared.variables}
    for name, (levels, shares, _) in zip(fitted.categories, fitted.levels, strict=True):
        said[name] = f" ({len(levels)} categories{' and the rest' * (len(shares) > len(levels))})"
    if fitted.text and fitted.text.isdigit():  # a bare 0 would read as no columns
        said[fitted.text] = " (the texts)"
    return said | dict.fromkeys(fitted.log, " (log)")


def print_representation(prepared: "lib.Prepared") -> None:
    """Print the steps that embedded and reduced, and how much the embeddings point one way."""
    if (steps := prepared.preparation.representation) is None:
        return

    removed = steps.remove_components and f"{steps.remove_components} component(s) removed"
    names: list[Any] = [steps.embed, steps.remover_ and "centred", removed, steps.reduce]
    shape = f"{prepared.X.shape[0]} x {prepared.X.shape[1]}"
    print_field("points", f"{shape} ({', '.join(filter(None, names))})")
    if steps.suited_metric == "cosine":
        print_field("cosine", f"{lib.anisotropy(prepared.X):.3f} on average (anisotropy)")


def print_clusters(labels: Any) -> None:
    """Print the clusters, their sizes from the largest down, and noise. Dask's labels serve too."""
    import numpy as np

    skipped, infinite, noise, *counts = np.asarray(
        np.bincount(labels - lib.MISSING, minlength=3)
    ).tolist()
    noise += infinite
    sizes = sorted(filter(None, counts), reverse=True)
    shown = [str(size) for size in sizes[:_MOST_SIZES]]
    if len(sizes) > _MOST_SIZES:
        shown[-1] = f"... {sizes[-1]}"
    print_field("clusters", len(sizes))
    print_field("sizes", ", ".join(shown) or "none")
    print_field("noise", f"{noise} ({noise / len(labels):.1%})")
    if skipped:
        print_field("skipped", f"{skipped} ({skipped / len(labels):.1%})")


def print_fit(estimator: Any, labels: Any, seconds: float) -> None:
    """Print the clusters, the device and the time."""
    print_clusters(labels)
    print_field("device", estimator.device_)
    print_field("time", f"{seconds:.2f} s")


def agreement(truth: "lib.ndarray", labels: "lib.ndarray") -> dict[str, float]:
    """Score the clusters against known classes. Noise is one cluster, and skipped rows none."""
    scores = lib.usual_scores(truth[labels != lib.MISSING], labels[labels != lib.MISSING])
    return {name: scores[name] for name in ("adjusted_rand", "v_measure")}


def print_agreement(truth: "lib.ndarray", labels: "lib.ndarray") -> None:
    """Print the scores of `agreement`."""
    rand, v_measure = agreement(truth, labels).values()
    print_field("scores", f"adjusted Rand {rand:.3f}, V-measure {v_measure:.3f}")
