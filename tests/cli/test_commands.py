import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.cli.estimators import ALGORITHMS
from gpuclust.cli.main import main
from gpuclust.files.delimited import CsvTable

X = np.array([[0.0, 1], [1, 1], [1, 0], [7, 5], [7, 6], [30, 2]])
DBSCAN = "--algorithm dbscan --eps 1 --min-samples 2"
COMMAND = [sys.executable, "-m", "gpuclust"]


@pytest.fixture
def run(cli):
    np.save("in.npy", X)
    Path("in.csv").write_text("id,x,y\n" + "".join(f"0{i},{x},{y}\n" for i, (x, y) in enumerate(X)))

    def run(line):
        outcome = cli(line)
        return outcome.status, outcome.fields, outcome.err

    return run


def test_summary_and_labels(run, device):
    status, fields, _ = run(f"cluster in.csv {DBSCAN} --device {device} -o out.npy")
    assert status == 0
    assert_array_equal(np.load("out.npy"), [0, 0, 0, 1, 1, -1])
    assert (fields["columns"], fields["not used"]) == ("x, y", "id (an identifier)")
    assert (fields["clusters"], fields["sizes"], fields["noise"]) == ("2", "3, 2", "1 (16.7%)")
    assert fields["device"].startswith(device)


@pytest.mark.parametrize("dtype", ["f2", ">f8", "i4"])
def test_a_matrix_is_written_whole_beside_its_labels(run, dtype):
    np.save("in.npy", X.astype(dtype))
    run(f"cluster in.npy {DBSCAN} --columns 1 -o out.csv")
    assert Path("out.csv").read_text().startswith("x0,x1,cluster\n")
    written = np.loadtxt("out.csv", delimiter=",", skiprows=1)
    assert_array_equal(written, np.c_[X, [0, 0, 0, 1, 1, 0]])


def test_kmeans_takes_every_flag_of_its_row(run):
    flags = "-k 3 --metric euclidean --init random --n-init 20 --max-iter 9 --tol 0 --seed 4"
    status, fields, _ = run(f"cluster in.npy -a kmeans {flags}")
    assert (status, fields["sizes"]) == (0, "3, 2, 1")
    assert re.findall(r"(\w+)=", fields["algorithm"]) == list(ALGORITHMS["kmeans"].parameters)
    assert "max_iter=9, tol=0.0, random_state=4" in fields["algorithm"]


def test_p_alone_means_minkowski(run):
    _, fields, _ = run(f"cluster in.npy {DBSCAN} --p 1")
    assert "metric=minkowski, p=1.0" in fields["algorithm"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("none.csv -a dbscan", "no file none.csv"),
        ("in.xyz -a dbscan", "must end in .csv"),
        ("cut.npy -a dbscan", "no complete .npy"),
        ("objects.npy -a dbscan", "no complete .npy"),
        ("nan.npy -a dbscan", "first in row 3"),
        ("in.csv -a dbscan --eps -1", "eps must be"),
        ("in.csv -a dbscan -k 3", "--n-clusters does not apply to dbscan"),
        ("in.csv -a dbscan --metric cosine --p 3", "--p applies only"),
        ("in.csv -a dbscan --columns x,z", "no column is named 'z'"),
        ("in.csv -a dbscan --device cuda:99", "driver|cuda:99|CuPy"),
        ("in.csv -a kmeans -k 7", "n_clusters"),
        ("in.csv -a dbscan -o out.txt", "must end in .csv, .* or .npy"),
        ("in.csv -a dbscan -o none/out.csv", "folder .* is missing"),
        ("in.npy -a dbscan -o in.npy", "is the input"),
    ],
)
def test_a_failure_gives_one_line_and_no_file(run, line, message):
    Path("in.xyz").touch()
    Path("cut.npy").write_bytes(Path("in.npy").read_bytes()[:-8])
    np.save("objects.npy", X.astype(object))
    np.save("nan.npy", np.where(X == 5, np.nan, X))
    before = set(os.listdir())
    status, _, error = run(f"cluster -o out.csv {line}")
    assert status == 1
    assert re.fullmatch(f"gpuclust: error: .*({message}).*\n", error)
    assert set(os.listdir()) == before


def test_a_write_that_fails_midway_keeps_the_former_file(run, monkeypatch):
    def fill_the_disk(self, path, labels):
        path.write_text("id,x")
        raise OSError("No space left on device")

    monkeypatch.setattr(CsvTable, "write", fill_the_disk)
    Path("out.csv").write_text("former")
    assert run(f"cluster in.csv {DBSCAN} -o out.csv")[0] == 1
    assert Path("out.csv").read_text() == "former"
    assert sorted(os.listdir()) == ["in.csv", "in.npy", "out.csv"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_leaves_no_file(run):
    import termios

    np.save("in.npy", np.random.default_rng(0).random((300_000, 64), np.float32))
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    line = "cluster in.npy -a dbscan --device cpu -o out.npy"
    with subprocess.Popen(
        [*COMMAND, *line.split()],
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
    ) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb"\r(?!starting)\w[\w ]* \d+%", shown):
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"interrupted" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 130
    assert b"Traceback" not in shown
    assert sorted(os.listdir()) == ["in.csv", "in.npy"]


def test_demo_finds_the_digits(capsys):
    assert main(["demo", "--device", "cpu"]) == 0
    scores = re.findall(r"V-measure ([\d.]+)", capsys.readouterr().out)
    assert len(scores) == 2 and min(map(float, scores)) > 0.7


def test_info_runs_the_self_test(run, emulator):
    emulator()
    status, fields, _ = run("info")
    assert status == 0
    assert "passed the self-test" in fields["cuda:0"]


def test_help_loads_no_heavy_library():
    log = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert log.returncode == 0 and "cluster" in log.stdout
    assert not re.search(r"\b(numpy|sklearn|numba|cupy|duckdb)\b", log.stderr)
