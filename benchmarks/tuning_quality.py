"""How well `gpuclust.tuning` chooses: `python -m benchmarks.tuning_quality [TABLES]`.

Counts how often tables without clusters are called reliable, and scores the choices on generated
clusters and on the labelled shapes in GPUCLUST_DATA. The rules were chosen on the `DEVELOPMENT`
families, on `shapes` and on seeds below `FIRST_SEED`.
"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.tuning_data import DEVELOPMENT, HELD_OUT, Labelled, blobs, cloud, curves, shapes
from gpuclust import DBSCAN, HDBSCAN
from gpuclust.metrics import adjusted_rand_score
from gpuclust.tuning import choose_k, choose_min_cluster_size, dbscan_grid, suggest_eps

FIRST_SEED = 100_000
TUNERS: dict[str, Callable[[np.ndarray], Any]] = {
    "suggest_eps": suggest_eps,
    "dbscan_grid": partial(dbscan_grid, silhouette=False),
    "choose_k": choose_k,
    "choose_k, 6 to 12": partial(choose_k, k=range(6, 13)),
    "choose_min_cluster_size": partial(choose_min_cluster_size, sample_size=100),
}


def print_row(*cells: Any) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(f"{x:.2f}" if isinstance(x, float) else str(x) for x in cells), "|")


def false_claims(tables: int) -> None:
    """Print how many of so many `tables` of each family each function calls reliable."""
    print_row(f"Of {tables} tables without clusters", *TUNERS)
    print_row(*["---"] * (1 + len(TUNERS)))
    for i, (name, draw) in enumerate((DEVELOPMENT | HELD_OUT).items()):
        clouds = [cloud(draw, FIRST_SEED * (i + 1) + seed) for seed in range(tables)]
        counts = [sum(tune(X).reliable for X in clouds) for tune in TUNERS.values()]
        print_row(name + " (held out)" * (name in HELD_OUT), *counts)


def true_claims(sets: Iterable[Labelled]) -> None:
    """Print how often each kind of set is called reliable, and the mean adjusted Rand scores."""
    results: dict[str, list[list[float]]] = {}
    for name, X, truth in sets:
        eps, k = suggest_eps(X), choose_k(X)
        knee = DBSCAN(eps.candidates[-1].eps, min_samples=eps.min_samples).fit_predict(X)
        scores = [adjusted_rand_score(truth, labels) for labels in (eps.labels, knee, k.labels)]
        results.setdefault(name, []).append([eps.reliable, k.reliable, *scores])
    print()
    print_row("Data", "Sets", "Reliable eps", "Reliable k", "ARI of eps", "Of the knee", "Of k")
    print_row(*["---"] * 7)
    for name, runs in results.items():
        table = np.array(runs)
        print_row(
            name, len(runs), *table[:, :2].sum(axis=0).astype(int), *table[:, 2:].mean(axis=0)
        )


def cluster_sizes(groups: dict[str, Iterable[Labelled]]) -> None:
    """Print the same of `choose_min_cluster_size`, beside HDBSCAN's defaults."""
    print()
    print_row("Data", "Sets", "Reliable size", "ARI of the size", "Of HDBSCAN's defaults")
    print_row(*["---"] * 5)
    for name, sets in groups.items():
        runs = []
        for _, X, truth in sets:
            found = choose_min_cluster_size(X, truth=truth, sample_size=100)
            usual = adjusted_rand_score(truth, HDBSCAN().fit_predict(X))
            runs.append([found.reliable, found.best.adjusted_rand, usual])
        if len(table := np.array(runs)):
            print_row(name, len(runs), int(table[:, 0].sum()), *table[:, 1:].mean(axis=0))


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=int, nargs="?", default=100, help="of each family")
    false_claims(parser.parse_args().tables)
    seeds = range(FIRST_SEED, FIRST_SEED + 10)
    generated = [each for seed in seeds for each in (*curves(seed), *blobs(seed))]
    true_claims([*generated, *shapes("shapes"), *shapes("shapes_more")])
    cluster_sizes({"generated": generated} | {n: shapes(n) for n in ("shapes", "shapes_more")})


if __name__ == "__main__":
    main()
