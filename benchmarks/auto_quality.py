"""How well AutoCluster chooses, beside its peers: `python -m benchmarks.auto_quality [TABLE ...]`.

Prints mean adjusted Rand scores against the closest reference labelling, without the reference's
noise. Every other row is scored: a peer's noise is given to the nearest clustered row, and
AutoCluster's outliers count as one more cluster. Peers that are not installed are left out.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import gpuclust
from benchmarks import auto_data
from benchmarks.auto_data import Task
from benchmarks.tuning_data import DEVELOPMENT, HELD_OUT, cloud
from benchmarks.tuning_quality import FIRST_SEED, print_row

Method = Callable[[np.ndarray, int], np.ndarray]
PEERS: dict[str, tuple[str, Method]] = {
    "k-means, told k": ("sklearn", lambda X, k: KMeans(k, random_state=0).fit_predict(X)),
    "Genie, told k": (
        "genieclust",
        lambda X, k: import_module("genieclust").Genie(k).fit_predict(X),
    ),
    "HDBSCAN": ("gpuclust", lambda X, _: gpuclust.HDBSCAN().fit_predict(X)),
    "Leiden": ("gpuclust", lambda X, _: gpuclust.Leiden(metric="cosine").fit_predict(X)),
    "EVoC": ("evoc", lambda X, _: import_module("evoc").EVoC(random_state=0).fit_predict(X)),
}
FOR_TEXTS = ("k-means, told k", "Leiden", "EVoC")
FOR_SHAPES = ("k-means, told k", "Genie, told k", "HDBSCAN")
TABLES = ("texts", "subsets", "shapes", "generated", "structureless")


def without_noise(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each row of noise the label of the nearest clustered row."""
    noise, labels = labels < 0, labels.copy()
    if noise.any() and not noise.all():
        search = import_module("gpuclust.neighbors").NearestNeighbors(n_neighbors=1).fit(X[~noise])
        labels[noise] = labels[~noise][search.kneighbors(X[noise])[1][:, 0]]
    return labels


def score(task: Task, method: Method) -> float:
    """Return the best score over the references, each of which tells the method its own k."""
    counts = [len(np.unique(each[each >= 0])) for each in task.references]
    labels = {k: method(task.X, k) for k in set(counts)}
    pairs = zip(task.references, counts, strict=True)
    return max(adjusted_rand_score(each[each >= 0], labels[k][each >= 0]) for each, k in pairs)


def print_table(title: str, tasks: Iterable[Task], peers: Iterable[str]) -> None:
    """Print the means of the tasks that share a name, and of all."""
    methods = {name: PEERS[name][1] for name in peers if find_spec(PEERS[name][0])}
    print()
    print_row(title, "Tasks", "Reliable", "AutoCluster", *methods)
    print_row(*["---"] * (4 + len(methods)))
    results = defaultdict(list)
    for task in tasks:
        model = gpuclust.AutoCluster().fit(task.X)
        runs: list[Method] = [lambda *_, found=model.labels_: found]
        runs += [lambda X, k, run=run: without_noise(X, run(X, k)) for run in methods.values()]
        results[task.name].append([model.reliable_, *(score(task, run) for run in runs)])
    everything = [row for rows in results.values() for row in rows]
    for name, rows in [*results.items(), ("**all**", everything)] if everything else []:
        means = [f"{mean:.3f}" for mean in np.mean(rows, axis=0)[1:]]
        print_row(name, len(rows), sum(row[0] for row in rows), *means)


def subsets(folder: Path, held_out: bool) -> Iterable[Task]:
    """Yield subsets of each set of texts, and at last one half of the classes of all together."""
    for model in list(auto_data.MODELS)[: 1 + held_out]:
        halves, classes = [], []
        for number, (name, X, (y,)) in enumerate(auto_data.text_sets(model, folder)):
            yield from auto_data.text_subsets(f"{name}, {model}", X, y, held_out, 6)
            halves.append(X[y % 2 == held_out])
            classes.append(y[y % 2 == held_out] + 1000 * number)
        if halves:
            yield Task(f"all four, {model}", np.vstack(halves), [np.concatenate(classes)])


def structureless(each: int, held_out: bool) -> None:
    """Print how many tables and directions without clusters are called reliable."""
    print()
    print_row("Without clusters", "Sets", "Called reliable")
    print_row(*["---"] * 3)
    families = DEVELOPMENT | HELD_OUT if held_out else DEVELOPMENT
    for number, (name, draw) in enumerate(families.items()):
        seeds = range(
            first := (FIRST_SEED if held_out else 100) * (number + held_out), first + each
        )
        print_row(
            name, each, sum(gpuclust.AutoCluster().fit(cloud(draw, s)).reliable_ for s in seeds)
        )
    fits = (gpuclust.AutoCluster().fit(auto_data.directions(held_out, s)) for s in range(each))
    print_row("directions", each, sum(model.reliable_ for model in fits))


def main() -> None:
    """Print the tables that are asked for, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--tuning", action="store_true", help="score the half that chose the rule")
    parser.add_argument("--alone", action="store_true", help="run no peers")
    parser.add_argument("--embeddings", type=Path, default=Path("build/embeddings"), metavar="DIR")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"no table is named {', '.join(sorted(unknown))}")
    wanted, held_out = options.tables or TABLES, not options.tuning
    for_texts, for_shapes = ((), ()) if options.alone else (FOR_TEXTS, FOR_SHAPES)
    if "texts" in wanted:
        print_table("Texts", auto_data.text_sets("minilm", options.embeddings), for_texts)
    if "subsets" in wanted:
        print_table("Subsets of texts", subsets(options.embeddings, held_out), for_texts)
    if "shapes" in wanted:
        more = auto_data.shape_files("shapes_more")
        print_table("shapes (tuning)", auto_data.shape_files("shapes"), for_shapes)
        print_table("shapes_more (tuning)", more[::2], for_shapes)
        if held_out:
            print_table("shapes_more (held out)", more[1::2], for_shapes)
    if "generated" in wanted:
        print_table(
            "Generated shapes", auto_data.generated(auto_data.SHAPES, held_out, 9), for_shapes
        )
        tables = auto_data.generated(auto_data.TABLES, held_out, 6) + auto_data.real_tables(
            held_out
        )
        print_table("Tables", tables, for_shapes)
    if "structureless" in wanted:
        structureless(30, held_out)


if __name__ == "__main__":
    main()
