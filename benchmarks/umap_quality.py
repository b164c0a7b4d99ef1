"""How good our UMAP layouts are beside umap-learn's: `python -m benchmarks.umap_quality`.

Each library lays out nine tenths of a set, and places the rest with `transform`. The table gives
the mean over seeds, and half the range, of:

kept    the share of each row's 15 nearest rows that are among its 15 nearest in the layout
trust   trustworthiness at 15 neighbours
kmeans  the V-measure of k-means in the layout, told the number of classes
global  Spearman's correlation between the distances of random pairs, before and after
placed  the share of new rows whose class is the commonest among their 15 nearest in the layout

The sets are read from the folder that GPUCLUST_DATA names. The optimiser's constants were chosen
on those in `TUNED_ON`.
"""

import argparse
import csv
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.metrics import v_measure_score
from sklearn.neighbors import KNeighborsClassifier

import gpuclust

TEXTS = {
    "headlines": "text/huffpost_headlines_10k",
    "banking": "topics/banking77_queries_10k",
    "stackoverflow": "topics/stackoverflow_titles_10k",
    "googlenews": "topics/googlenews_titles_11k",
}
SETS = ("digits", "shuttle", *TEXTS)
TUNED_ON = ("digits", "shuttle", "headlines", "banking")
MEASURES = ("kept", "trust", "kmeans", "global", "placed")
_K, _SAMPLE = 15, 1000


class Judge:
    """One set, split into fitted and new rows, and the measures of its layouts."""

    def __init__(self, X: np.ndarray, classes: np.ndarray) -> None:
        rng = np.random.default_rng(0)
        new = rng.permutation(len(X)) < len(X) // 10
        self.X, self.classes = X[~new], classes[~new]
        self.new, self.new_classes = X[new], classes[new]
        self.sample = rng.choice(len(self.X), min(_SAMPLE, len(self.X)), replace=False)
        self.pairs = rng.integers(len(self.X), size=(2, 50_000))
        self.pair_distances = self._pair_distances(self.X)
        distances = cdist(self.X[self.sample], self.X).astype(np.float32)
        distances[np.arange(len(self.sample)), self.sample] = -1
        self.distances, self.ascending = distances, np.sort(distances, axis=1)

    def scores(self, layout: np.ndarray, placed: np.ndarray) -> list[float]:
        """Return the `MEASURES`. Rows at equal distances share the best of their ranks."""
        near = gpuclust.nearest_neighbors(layout, _K + 1, queries=layout[self.sample])[1][:, 1:]
        before = np.take_along_axis(self.distances, near, axis=1)
        ranks = np.array([*map(np.searchsorted, self.ascending, before)])
        worst = (2 * len(layout) - 3 * _K - 1) / 2
        kmeans = gpuclust.KMeans(len(set(self.classes)), n_init=10, random_state=0)
        return [
            (ranks <= _K).mean(),
            1 - np.maximum(ranks - _K, 0).mean() / worst,
            v_measure_score(self.classes, kmeans.fit_predict(layout)),
            spearmanr(self.pair_distances, self._pair_distances(layout)).statistic,
            KNeighborsClassifier(_K).fit(layout, self.classes).score(placed, self.new_classes),
        ]

    def _pair_distances(self, X: np.ndarray) -> np.ndarray:
        return np.linalg.norm(X[self.pairs[0]] - X[self.pairs[1]], axis=1)


def read(name: str, keep: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a set's float32 rows and their classes. Texts become MiniLM embeddings."""
    if name == "digits":
        X, classes = load_digits(return_X_y=True)
        return X.astype(np.float32), classes
    folder = Path(os.environ.get("GPUCLUST_DATA", ""))
    if not (folder / "topics").is_dir():
        raise SystemExit("Set GPUCLUST_DATA to the folder with numeric/, text/ and topics/.")
    if name == "shuttle":
        table = np.loadtxt(folder / "numeric/shuttle_58k_9d.csv.gz", str, delimiter=",")[1:]
        return table[:, :9].astype(np.float32), table[:, 9]
    with (folder / f"{TEXTS[name]}.csv").open(newline="", encoding="utf-8") as file:
        texts, classes = zip(*((r["text"], r["label"]) for r in csv.DictReader(file)), strict=True)
    X = _kept(keep / f"{name}.npy", lambda: gpuclust.text.SentenceEmbedder().fit_transform(texts))
    return X.astype(np.float32), np.array(classes)


def ours(judge: Judge, width: int, seed: int, device: str = "cpu") -> np.ndarray:
    """Return the places of the fitted rows, followed by those of the new ones."""
    return _lay_out(gpuclust.UMAP(n_components=width, random_state=seed, device=device), judge)


def peer(judge: Judge, width: int, seed: int) -> np.ndarray:
    """Do `ours` with the parallel layout of umap-learn 0.6."""
    import umap

    model = umap.UMAP(n_components=width, random_state=seed, compatibility_layout=False)
    with warnings.catch_warnings(action="ignore"):
        return _lay_out(model, judge)


def _lay_out(model: Any, judge: Judge) -> np.ndarray:
    return np.vstack([model.fit_transform(judge.X), model.transform(judge.new)])


def _kept(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    if not path.exists():
        np.save(path, compute())
    return np.load(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.umap_quality", None, __doc__, None, [], argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--keep", type=Path, default="build/umap", help="for embeddings and umap-learn's layouts"
    )
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    print(f"{'set':<15}columns {'library':<10}" + "".join(f"{name:>14}" for name in MEASURES))
    for name in options.sets:
        judge, seeds = Judge(*read(name, options.keep)), range(options.seeds)
        for width in (2, 5):
            files = [options.keep / f"{name}-{width}-{seed}.npy" for seed in seeds]
            layouts = {
                "gpuclust": [ours(judge, width, seed, options.device) for seed in seeds],
                "umap-learn": [_kept(files[s], partial(peer, judge, width, s)) for s in seeds],
            }
            for library, each in layouts.items():
                scores = np.array([judge.scores(*np.split(Y, [len(judge.X)])) for Y in each])
                cells = map(" {:.4f}±{:.4f}".format, scores.mean(0), np.ptp(scores, axis=0) / 2)
                print(f"{name:<15}{width:>7} {library:<10}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main()
