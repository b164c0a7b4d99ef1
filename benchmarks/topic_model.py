"""Time a BERTopic script from process start to finish, as it is and under the accelerator.

The script fits BERTopic's defaults to the 10,000 headlines and their given embeddings, which are in
the folder `text` of GPUCLUST_DATA. Its topics are scored against the headlines' 12 sections.
"""

import argparse
import json
import os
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
headlines = pd.read_csv(sys.argv[1] + ".csv", keep_default_na=False)
embeddings = np.load(sys.argv[1] + ".minilm.f16.npy").astype(np.float32)
np.random.seed(0)
model = BERTopic()
topics, _ = model.fit_transform(list(headlines.text), embeddings)
fitted = time.perf_counter()
score = v_measure_score(headlines.label, topics)
print(json.dumps([imported - start, fitted - imported, max(topics) + 1, topics.count(-1), score]))
"""
_WAYS = {"accelerated": ["-m", "gpuclust.accel"], "stock": []}
_CACHES = ("NUMBA_CACHE_DIR", "GPUCLUST_CACHE_DIR", "CUPY_CACHE_DIR")


def _measure(way: str, cold: bool) -> str:
    headlines = Path(os.environ["GPUCLUST_DATA"], "text", "huffpost_headlines_10k")
    with TemporaryDirectory() as folder:
        script = Path(folder, "topics.py")
        script.write_text(_SCRIPT)
        caches = dict.fromkeys(_CACHES if cold else (), folder)
        command = [sys.executable, *_WAYS[way], str(script), str(headlines)]
        start = time.perf_counter()
        output = subprocess.check_output(command, env=os.environ | caches)
        whole = time.perf_counter() - start
    imports, fit, n_topics, n_outliers, score = json.loads(output.splitlines()[-1])
    times = [table.duration(seconds) for seconds in (whole, imports, fit)]
    return (
        f"{way:12} {times[0]} (imports {times[1]}, fit {times[2]}): "
        f"{n_topics} topics, {n_outliers:,} outliers, V-measure {score:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.topic_model", description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=_WAYS, default=list(_WAYS))
    parser.add_argument("--repeats", type=int, default=2, help="the first run may fill caches")
    parser.add_argument("--cold", action="store_true", help="start each run with nothing compiled")
    options = parser.parse_args()
    if "GPUCLUST_DATA" not in os.environ:
        parser.error("Set GPUCLUST_DATA to the folder that holds text/huffpost_headlines_10k.csv.")
    for way in options.ways:
        for _ in range(options.repeats):
            print(_measure(way, options.cold), flush=True)


if __name__ == "__main__":
    main()
