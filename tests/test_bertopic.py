"""BERTopic itself, on the script of its page in the manual."""

import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import v_measure_score

from gpuclust import HDBSCAN
from tests.test_docs import BLOCK, ROOT

SCRIPT, PASSING = BLOCK.findall((ROOT / "docs/bertopic.md").read_text("utf-8"))
SEED = "import numpy\nnumpy.random.seed(0)\n"
REPORT = """
import sys
assert "pynndescent" not in sys.modules, "umap-learn was imported"
np.savez("found", topics, probabilities, filled, new_topics, new_probabilities)
"""
# V-measure against the 12 sections, before and after reduce_outliers, of one run of BERTopic 0.17.4
# with its defaults on umap-learn 0.6.1 and hdbscan 0.8.44, after numpy.random.seed(0). The second
# is from a fit with calculate_probabilities=True on that run's layout. Another run began at 0.358.
STOCK = 0.355, 0.436
SLOW_IMPORTS = ["torch", "transformers", "sentence_transformers", "openai"]  # BERTopic's optional

needs_bertopic = pytest.mark.skipif(not find_spec("bertopic"), reason="needs bertopic")


@pytest.fixture
def run(shared_data, tmp_path):
    """Run a script on the headlines, with film reviews as new documents, and check its topics."""
    sets = {"docs": ("huffpost_headlines_10k", None), "new": ("rt_reviews_5k", 300)}
    for name, (source, count) in sets.items():
        table = pd.read_csv(shared_data / f"text/{source}.csv", nrows=count)
        table.to_csv(tmp_path / f"{name}.csv")
        embeddings = np.load(shared_data / f"text/{source}.minilm.f16.npy")[:count]
        np.save(tmp_path / f"{name}.npy", embeddings.astype(np.float32))

    def run(script, launcher=(), absent=()):
        for name in [*SLOW_IMPORTS, *absent]:  # the script's folder is first on the path
            (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
        (tmp_path / "topics.py").write_text(SEED + script + REPORT)
        done = subprocess.run(
            [sys.executable, *launcher, "topics.py"],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT), "GPUCLUST_DEVICE": "cpu"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        check_topics(tmp_path)
        return done.stderr

    return run


def check_topics(folder: Path):
    sections = pd.read_csv(folder / "docs.csv").label
    with np.load(folder / "found.npz") as found:
        topics, probabilities, filled, new_topics, new_probabilities = found.values()
    assert v_measure_score(sections, topics) > STOCK[0] - 0.02
    assert v_measure_score(sections, filled) > STOCK[1] - 0.02
    assert filled.min() == 0 and np.mean(filled[topics < 0] == 0) < 0.2
    for labels, shares in [(topics, probabilities), (new_topics, new_probabilities)]:
        assert shares.shape == (len(labels), topics.max() + 1)
        assert shares.min() >= 0 and shares.sum(axis=1).max() < 1 + 1e-9
        assert np.mean((shares.argmax(axis=1) == labels)[labels >= 0]) > 0.8
    commonest = pd.crosstab(filled, sections).idxmax(axis=1)
    assert commonest[new_probabilities.argmax(axis=1)].mode()[0] == "ENTERTAINMENT"


@needs_bertopic
def test_passing_our_models_gives_probabilities_and_topics_as_good_as_stock(run):
    line = "model = BERTopic(calculate_probabilities=True)\n"
    assert line in SCRIPT
    run(SCRIPT.replace(line, PASSING), absent=["umap"])


@needs_bertopic
def test_an_unedited_script_runs_on_gpuclust_with_topics_as_good_as_stock(run):
    said = run(SCRIPT, ["-m", "gpuclust.accel", "-v"])
    for call in ("UMAP.fit_transform", "HDBSCAN.fit", "all_points_membership_vectors"):
        assert f"{call} ran on gpuclust" in said
    assert "ran on the original" not in said and "importing" not in said


def test_an_unpickled_model_is_known_to_bertopic_and_others_pass_through(monkeypatch):
    model = HDBSCAN(3, device="cpu").fit([[0], [1], [2], [10], [11], [12]])
    asks = SimpleNamespace(is_supported_hdbscan=bool, hdbscan_delegator=lambda *given: given)
    monkeypatch.setitem(sys.modules, "bertopic._bertopic", asks)
    model = pickle.loads(pickle.dumps(model))
    assert asks.hdbscan_delegator(model, "membership_vector", [[11]]).tolist() == [[0, 1]]
    assert asks.hdbscan_delegator("other", "membership_vector", 5) == (
        "other",
        "membership_vector",
        5,
    )
    assert asks.is_supported_hdbscan("other") and not asks.is_supported_hdbscan("")


def test_a_bertopic_that_asks_in_another_way_is_warned_of(monkeypatch):
    monkeypatch.setitem(sys.modules, "bertopic._bertopic", SimpleNamespace())
    with pytest.warns(RuntimeWarning, match="reduce_outliers"):
        HDBSCAN(2, device="cpu").fit([[0], [1], [2]])
