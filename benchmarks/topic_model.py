"""Time a BERTopic script from process start to finish, as it is and under the accelerator.

The script fits BERTopic's defaults to texts and their given embeddings, by default the 10,000
headlines in the folder `text` of GPUCLUST_DATA. Its topics are scored against the texts' labels.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import table

_SCRIPT = """
import json, sys, time
start = time.perf_counter()
import numpy as np
import pandas as pd
from bertopic import BERTopic
from sklearn.metrics import v_measure_score

imported = time.perf_counter()
texts = pd.read_csv(sys.argv[1], keep_default_na=False)
embeddings = np.load(sys.argv[2]).astype(np.float32)
np.random.seed(0)
model = BERTopic()
topics, _ = model.fit_transform(list(texts.text), embeddings)
fitted = time.perf_counter()
score = v_measure_score(texts.label, topics)
print(json.dumps([imported - start, fitted - imported, max(topics) + 1, topics.count(-1), score]))
"""
_WAYS = {"accelerated": ["-m", "gpuclust.accel"], "stock": []}
_CACHES = ("NUMBA_CACHE_DIR", "GPUCLUST_CACHE_DIR", "CUPY_CACHE_DIR")


def _measure(way: str, files: list[str], cold: bool) -> float:
    """Print one run's figures, and return its seconds."""
    # An installed package has its bytecode, so neither side should compile its source each time.
    usual = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with TemporaryDirectory() as folder:
        script = Path(folder, "topics.py")
        script.write_text(_SCRIPT)
        caches = dict.fromkeys(_CACHES if cold else (), folder)
        command = [sys.executable, *_WAYS[way], str(script), *files]
        start = time.perf_counter()
        output = subprocess.check_output(command, env=usual | caches)
        whole = time.perf_counter() - start
    imports, fit, n_topics, n_outliers, score = json.loads(output.splitlines()[-1])
    times = [table.duration(seconds) for seconds in (whole, imports, fit)]
    print(
        f"{way:12} {times[0]} (imports {times[1]}, fit {times[2]}): "
        f"{n_topics} topics, {n_outliers:,} outliers, V-measure {score:.3f}",
        flush=True,
    )
    return whole


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.topic_model", description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=_WAYS, default=list(_WAYS))
    parser.add_argument("--repeats", type=int, default=5, help="runs of each way, in turns")
    parser.add_argument("--cold", action="store_true", help="start each run with nothing compiled")
    about = "a table with the columns text and label, and its embeddings"
    parser.add_argument("--files", nargs=2, metavar=("CSV", "NPY"), help=about)
    options = parser.parse_args()
    if not options.files and "GPUCLUST_DATA" not in os.environ:
        parser.error("Set GPUCLUST_DATA to the folder that holds text/huffpost_headlines_10k.csv.")
    headlines = Path(os.environ.get("GPUCLUST_DATA", ""), "text", "huffpost_headlines_10k")
    files = options.files or [f"{headlines}.csv", f"{headlines}.minilm.f16.npy"]
    runs = [
        {way: _measure(way, files, options.cold) for way in options.ways}
        for _ in range(options.repeats)
    ]
    medians = {way: statistics.median(run[way] for run in runs) for way in options.ways}
    for way, seconds in medians.items():
        print(f"{way:12} {table.duration(seconds)} is the median")
    if len(medians) == len(_WAYS):
        print(f"Their ratio is {medians['stock'] / medians['accelerated']:.2f}x.")


if __name__ == "__main__":
    main()
