"""Time each command from process start to finish, on a CSV file of blobs.

The peer, where there is one, is the script that a user of pandas and scikit-learn would run.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas

from benchmarks.sweep import inputs
from benchmarks.sweep.features import typical_eps
from benchmarks.sweep.timing import Series, in_processes, summary

_COMMANDS = {
    "cluster": ("cluster in.csv -o out.csv", ""),
    "predict": (
        "predict model.gpuclust in.csv -o out.csv",
        "import joblib\n"
        "table.assign(cluster=joblib.load('model.pkl').predict(table)).to_csv('out.csv')",
    ),
    "evaluate": (
        "evaluate in.csv --labels labels.npy --scores silhouette --no-baseline",
        "import numpy, sklearn.metrics\n"
        "sklearn.metrics.silhouette_score(table, numpy.load('labels.npy'), sample_size=20000)",
    ),
    "tune": ("tune in.csv", ""),
    "study": ("study in.csv -o report.html", ""),
    "dedup": (
        "dedup in.csv --metric euclidean --radius {radius} -o out.csv",
        "import scipy.spatial\n"
        "pairs = scipy.spatial.KDTree(table).query_pairs({radius}, output_type='ndarray')\n"
        "table.drop(pairs[:, 1]).to_csv('out.csv')",
    ),
    "map": ("map in.csv -o map.png", ""),
}
_READ = "import pandas\ntable = pandas.read_csv('in.csv')\n"
_FIT = (
    "cluster in.csv -a kmeans -k 12 --scale none -o labels.npy --save model.gpuclust",
    "import joblib, sklearn.cluster\n"
    "joblib.dump(sklearn.cluster.KMeans(12).fit(table), 'model.pkl')",
)


def _prepare(folder: str, X: np.ndarray, device: str) -> None:
    """Write the table, and the labels and models that some commands read."""
    pandas.DataFrame(X).add_prefix("x").to_csv(Path(folder, "in.csv"), index=False)
    fits = in_processes(_FIT[0], _READ + _FIT[1], folder, device)
    for fit in filter(None, (fits.ours, fits.theirs)):
        fit(None)


def main(argv: list[str] | None = None) -> None:
    prog = "python -m benchmarks.sweep.commands"
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    parser.add_argument("--commands", nargs="+", choices=_COMMANDS, default=list(_COMMANDS))
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 50_000, 500_000])
    parser.add_argument("--width", type=int, default=5)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args(argv)
    device = options.device
    all_series = {name: Series(name, "csv", device) for name in options.commands}
    for n in options.rows:
        X = inputs.generate("blobs", n, options.width)
        with TemporaryDirectory() as folder:
            _prepare(folder, X, device)
            radius = 0.3 * typical_eps(X)
            for name, series in all_series.items():
                line, script = (text.format(radius=radius) for text in _COMMANDS[name])
                series.add(X.shape, in_processes(line, script and _READ + script, folder, device))
    print(summary(list(all_series.values())))


if __name__ == "__main__":
    main()
