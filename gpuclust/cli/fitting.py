"""Fits an estimator under a progress bar, and sums up the result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gpuclust import progress
from gpuclust.files.columns import listing
from gpuclust.files.preparation import Prepared
from gpuclust.files.table import Table

_MOST_SIZES = 10


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the library's progress, but only on a terminal."""
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc="starting", total=1, bar_format=layout, leave=False, disable=None) as bar:

        def show(stage: str, done: int, total: int) -> None:
            if stage != bar.desc or done < bar.n:
                bar.set_description_str(stage, refresh=False)
                bar.reset(total)
            bar.total = total
            bar.update(done - bar.n)

        with progress.reporting(None if bar.disable else show):
            yield


def fit_with_progress(estimator: Any, X: Any) -> tuple[np.ndarray, float]:
    """Return the labels and the seconds taken."""
    with progress_bar():
        start = time.perf_counter()
        return estimator.fit_predict(X), time.perf_counter() - start


def print_field(name: str, value: object) -> None:
    """Print one line of a summary."""
    print(f"{name + ':':<11}{value}", flush=True)


def print_columns(prepared: Prepared) -> None:
    """Print the columns that are used, why the others are not, and how they were scaled."""
    print_field("columns", listing(prepared.used))
    if prepared.left_out:
        print_field("not used", listing([f"{name} ({why})" for name, why in prepared.left_out]))
    if (scaling := prepared.scaling) is not None and scaling.scale == "auto":
        print_field("scale", f"{scaling.description}; --scale none keeps them raw")
    elif prepared.preparation.scale:
        print_field("scale", prepared.preparation.scale)


def print_summary(estimator: Any, labels: np.ndarray, seconds: float) -> None:
    """Print the clusters, their sizes from the largest down, noise, device and time."""
    print_counts(estimator, *count_labels(labels), seconds)


def count_labels(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the size of each cluster, and the number of noise rows."""
    counts = np.bincount(labels[labels >= 0])
    return counts, len(labels) - int(counts.sum())


def print_counts(estimator: Any, counts: np.ndarray, noise: int, seconds: float) -> None:
    """Print the summary, given the size of each cluster and the number of noise rows."""
    print_sizes(counts, noise)
    print_field("device", estimator.device_)
    print_field("time", f"{seconds:.2f} s")


def print_sizes(counts: np.ndarray, noise: int) -> None:
    """Print the clusters, their sizes from the largest down, and noise."""
    sizes = np.sort(counts[counts > 0])[::-1]
    shown = [str(size) for size in sizes[:_MOST_SIZES]]
    if len(sizes) > _MOST_SIZES:
        shown[-1] = f"... {sizes[-1]}"
    print_field("clusters", len(sizes))
    print_field("sizes", ", ".join(shown) or "none")
    print_field("noise", f"{noise} ({noise / (noise + sizes.sum()):.1%})")


def print_ending(
    table: Table, truth: np.ndarray | None, labels: np.ndarray, output: Path | None
) -> None:
    """Print the scores against the truth, where the labels went, and the notes on the table."""
    if truth is not None:
        print_agreement(truth, labels)
    print_field("output", output or "none; -o saves the labels")
    for note in table.notes:
        print_field("note", note)


def print_agreement(truth: np.ndarray, labels: np.ndarray) -> None:
    """Print how well the clusters match known classes. Noise counts as one cluster."""
    from gpuclust.metrics import adjusted_rand_score, v_measure_score

    rand, v_measure = adjusted_rand_score(truth, labels), v_measure_score(truth, labels)
    print_field("scores", f"adjusted Rand {rand:.3f}, V-measure {v_measure:.3f}")
