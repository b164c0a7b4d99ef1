"""Whole programs under `python -m gpuclust.accel`."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[2]
# It has umap-learn's layout of modules, and announces its import.
MOCK_UMAP = {
    "__init__.py": "from .umap_ import UMAP\nfrom .aligned import AlignedUMAP",
    "aligned.py": "from umap.umap_ import UMAP\nclass AlignedUMAP(UMAP): pass",
    "plot.py": "def rows(model): return len(model._raw_data)",
    "umap_.py": """
        from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
        print("imported")
        class UMAP(BaseEstimator, ClassNamePrefixFeaturesOutMixin):
            def __init__(self, n_neighbors=15, n_epochs=7, init="random", novelty=None):
                self.n_neighbors, self.n_epochs = n_neighbors, n_epochs
                self.init, self.novelty = init, novelty
            def _lay_out(self, X):
                self._raw_data, self.embedding_ = X, "theirs"
            def fit(self, X, y=None):
                self._lay_out(X)
                return self
            def fit_transform(self, X, y=None):
                return self.fit(X, y).embedding_
            def inverse_transform(self, X):
                return self._raw_data.shape
    """,
}

MOCK_BERTOPIC = {
    "bertopic/__init__.py": """
        from bertopic import backend, plotting, representation
        import bertopic._save_utils as save_utils
    """,
    "bertopic/_save_utils.py": "print('saving')\nhas_images = True\ndef save(): return has_images",
    "bertopic/plotting.py": "print('plots')\ndef draw(): pass",
    "bertopic/representation.py": "try: name = 'used'\nexcept ImportError: pass\nprint(name)",
    "bertopic/backend/_heavy.py": "from . import Base\nprint('heavy')\nclass Heavy(Base): pass",
    "bertopic/backend/__init__.py": """
        class Base: pass
        try:
            from bertopic.backend._heavy import Heavy
        except ModuleNotFoundError:
            Heavy = None
        try:
            from bertopic.backend._absent import Absent
        except ModuleNotFoundError:
            Absent = None
        __all__ = ["Absent", "Base", "Heavy"]
    """,
}


@pytest.fixture
def run(tmp_path):
    """Writes files into a temporary folder, and runs a command line there."""

    def run(*line, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(dedent(text))
        command = [sys.executable, "-m", "gpuclust.accel", *line]
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def mock_umap(tmp_path):
    (tmp_path / "umap").mkdir()
    for name, text in MOCK_UMAP.items():
        (tmp_path / "umap" / name).write_text(dedent(text))


@pytest.mark.parametrize("program", [["job.py"], ["-m", "job"]])
def test_arguments_and_exit_status_are_the_programs(run, program):
    job = "import sys\nprint(__name__, sys.argv[1:], 'sklearn' in sys.modules)\nsys.exit(3)"
    done = run(*program, "-v", "--", "-m", job=job)
    assert (done.returncode, done.stdout) == (3, "__main__ ['-v', '--', '-m'] False\n")


def test_a_script_imports_its_neighbours_and_its_traceback_starts_in_it(run, tmp_path):
    (tmp_path / "src").mkdir()
    done = run("src/job.py", **{"src/job": "import beside", "src/beside": "1 / 0"})
    assert done.returncode == 1
    assert "job.py" in done.stderr.splitlines()[1]
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("program", [["absent.py"], ["-m", "absent.inner"], []])
def test_a_missing_program_is_named(run, program):
    done = run(*program)
    assert done.returncode == 2
    assert (program or ["program"])[-1] in done.stderr.splitlines()[-1]


def test_it_holds_in_joblibs_workers_and_not_inside_scikit_learn(run):
    library = """
        from sklearn.cluster import DBSCAN
        def fit(): return getattr(DBSCAN().fit([[0.0], [1.0]]), "device_", None)
    """
    job = """
        from joblib import Parallel, delayed
        from sklearn.neighbors import NearestNeighbors
        from sklearn.manifold import _isomap
        from gpuclust import accel
        import library
        print(_isomap.NearestNeighbors is NearestNeighbors.__base__)
        print(Parallel(2)([delayed(library.fit)()]))
        accel.uninstall()
        print(Parallel(2)([delayed(library.fit)()]))
    """
    done = run("-v", "job.py", job=job, library=library)
    assert done.stdout == "True\n['cpu']\n[None]\n", done.stderr
    assert "sklearn.cluster.DBSCAN.fit ran on gpuclust (cpu)" in done.stderr


def test_umap_learn_is_imported_only_once_it_is_needed(run, mock_umap):
    job = """
        import pickle, sys
        import numpy as np
        import umap.umap_
        from umap import UMAP
        X = np.random.default_rng(0).random((40, 3))
        [getattr(module, "never_there", None) for module in [*sys.modules.values()]]
        model = pickle.loads(pickle.dumps(umap.umap_.UMAP(5).fit(X)))
        print(model, model.n_epochs, model.embedding_.shape, type(model) is UMAP)
        print(UMAP().fit_transform(X, np.arange(40)), UMAP(novelty=1).fit_transform(X))
        from umap import plot
        print(plot.rows(model), model.inverse_transform(X), model.embedding_.shape, model)
        print(umap.UMAP is UMAP, issubclass(umap.AlignedUMAP, UMAP))
    """
    done = run("-v", "job.py", job=job)
    assert done.stdout.splitlines() == [
        "UMAP(n_neighbors=5) 7 (40, 2) True",
        "imported",
        "theirs theirs",
        "40 (40, 3) (40, 2) UMAP(n_neighbors=5)",
        "True False",
    ], done.stderr
    assert "gpuclust has no parameter novelty" in done.stderr


@pytest.mark.parametrize("line", ["from umap import AlignedUMAP", "import umap.plot"])
def test_any_other_name_imports_umap_learn(run, mock_umap, line):
    done = run("job.py", job=f"import umap\nprint('before')\n{line}\nprint(umap.UMAP.__module__)")
    assert done.stdout.split() == ["before", "imported", "gpuclust.accel._stand_ins"], done.stderr


@pytest.fixture
def mock_bertopic(tmp_path):
    for name, text in MOCK_BERTOPIC.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(dedent(text))


def test_bertopics_optional_imports_wait_until_a_name_is_read(run, mock_bertopic):
    job = """
        import bertopic, inspect, pickle
        from bertopic.backend import Base
        inspect.getmodule(inspect.currentframe()), pickle.dumps(Base)
        print(hasattr(bertopic.backend, "Unknown"), bertopic.backend.Absent)
        bertopic.save_utils.has_images = False
        print(bertopic.save_utils.save())
        from bertopic.backend import *
        print(Heavy.__module__, "draw" in dir(bertopic.plotting))
    """
    done = run("job.py", job=job)
    expected = "used False None saving False heavy plots bertopic.backend._heavy True"
    assert done.stdout.split() == expected.split(), done.stderr


def test_a_postponed_import_that_fails_is_tried_again(run, mock_bertopic, tmp_path):
    (tmp_path / "bertopic/_save_utils.py").write_text("ready = False\nimport late\nready = True")
    job = """
        import sys, bertopic
        try:
            bertopic.save_utils.ready
        except ModuleNotFoundError as error:
            sys.modules[error.name] = sys
        print(bertopic.save_utils.ready)
    """
    done = run("job.py", job=job)
    assert done.stdout.split() == ["used", "True"], done.stderr
