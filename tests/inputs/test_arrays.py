import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import DBSCAN, nearest_neighbors, pairwise_distances
from gpuclust.backend.cuda import discovery
from gpuclust.execution.job import running
from gpuclust.inputs.arrays import read_matrix
from gpuclust.inputs.points import checked_points

X = np.array([[0.0, 1], [1, 1], [7, 5], [7, 6], [30, 2]])
LABELS = [0, 0, 1, 1, -1]


def polars_frame(columns):
    return pytest.importorskip("polars").DataFrame(columns)


def as_points(values, device="cpu"):
    matrix = read_matrix(values)
    with running(device, 0, matrix) as job:
        return checked_points(job.backend, matrix)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyCudaInterface:
    def __init__(self, array):
        self.__cuda_array_interface__ = array.__cuda_array_interface__


@pytest.mark.parametrize(
    ("given", "held"),
    [(code, np.float32) for code in ("f2", "f4", ">f4", "?", "i1", "u2")]
    + [(code, np.float64) for code in ("f8", ">f8", "i4", "u8", "O")],
)
def test_each_dtype_is_held_without_loss(given, held):
    points = as_points(X.astype(given))
    assert points.dtype == held
    assert_array_equal(points, X.astype(given))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        read_only,
        np.ma.array,
        OnlyDLPack,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32"}),
        lambda X: polars_frame({"a": X[:, 0].astype(int), "b": X[:, 1]}),
    ],
)
def test_each_container_and_layout(device, convert):
    labels = DBSCAN(1.0, min_samples=2, device=device).fit_predict(convert(X))
    assert_array_equal(labels, np.array(LABELS, np.int64), strict=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_tensors_that_require_gradients(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=True)
    assert_array_equal(as_points(tensor), X)
    with pytest.raises(TypeError, match="sparse"):
        as_points(tensor.to_sparse())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fitting_points_are_not_copied(dtype):
    given = read_only(X.astype(dtype))
    assert np.shares_memory(as_points(given), given)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.empty((0, 3)), "0 sample"),
        ([[], []], "0 feature"),
        ([1.0, 2.0], "Reshape your data"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.broadcast_to(0.0, (2**31, 1)), "at most 2,147,483,647"),
        ([[1, 2], [3, 4], [5]], "ragged: row 2 .counting from 0. has 1 values"),
        ([[1, 2], [3, "four"]], "row 1, column 1.*four"),
        (pd.DataFrame({"a": pd.array([1, None]), "b": [0.5, 1]}), "NaN .* first in row 1"),
        (np.ma.masked_equal(X, 6), "first in row 3"),
        (X + 1j, "Complex"),
        (np.zeros((2, 1), "datetime64[s]"), "datetime64"),
    ],
)
def test_bad_data_is_refused_with_the_place(values, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN().fit(values)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_first_nonfinite_row_is_named(device, bad):
    values = X.copy()
    values[[2, 4], [1, 0]] = bad
    with pytest.raises(ValueError, match="first in row 2 "):
        DBSCAN(device=device).fit(values)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 1], r"shape \(5,\)"), ([1, 1, 1, np.nan, 1], "sample_weight .* row 3"), (0, "zero")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN().fit(X, sample_weight=weights)


@pytest.mark.parametrize("frame", [pd.DataFrame, polars_frame])
def test_column_names_are_recorded_checked_and_forgotten(frame):
    model = DBSCAN().fit(frame({"a": X[:, 0], "b": X[:, 1]}))
    assert list(model.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame({"b": X[:, 1], "a": X[:, 0]}))
    assert not hasattr(model.fit(X), "feature_names_in_")


@pytest.fixture
def cupy(device):
    if device == "cpu":
        pytest.skip("needs arrays on a GPU")
    return discovery.import_cupy()


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack, OnlyCudaInterface])
def test_gpu_input_is_not_copied(cupy, wrap):
    given = cupy.asarray(X)
    assert as_points(wrap(given), "cuda").data.ptr == given.data.ptr


def test_tensors_on_a_gpu(cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available() or cupy is not sys.modules.get("cupy"):
        pytest.skip("needs a real GPU and PyTorch's CUDA build")
    for dtype in (torch.bfloat16, torch.float32):
        tensor = torch.tensor(X, dtype=dtype, device="cuda", requires_grad=True)
        points = as_points(tensor, "cuda")
        assert_array_equal(points.get(), X)
    assert points.data.ptr == tensor.data_ptr()


@pytest.mark.parametrize("runs_on", ["auto", "cpu"])
def test_gpu_input_gives_gpu_results(cupy, runs_on, monkeypatch):
    monkeypatch.delenv("GPUCLUST_DEVICE", raising=False)
    given = cupy.asarray(np.ascontiguousarray(X.T)).T
    model = DBSCAN(1.0, min_samples=2, device=runs_on).fit(given, sample_weight=cupy.ones(5))
    assert model.device_ == {"auto": "cuda:0", "cpu": "cpu"}[runs_on]
    assert_array_equal(model.labels_.get(), LABELS)
    assert_array_equal(model.components_.get(), X[:4])
    assert_array_equal(model.predict(given).get(), LABELS)
    assert_array_equal(model.predict(X), np.array(LABELS), strict=True)
    assert_allclose(pairwise_distances(given, device=runs_on).get(), pairwise_distances(X))
    assert_array_equal(nearest_neighbors(given, 1, device=runs_on)[1].get().ravel(), range(5))


def test_a_model_from_a_gpu_loads_without_cupy(cupy):
    model = DBSCAN(1.0, min_samples=2).fit(cupy.asarray(X))
    script = (
        "import pickle, sys; sys.modules['cupy'] = sys.modules['tests'] = None\n"
        "print(pickle.load(sys.stdin.buffer).set_params(device='cpu').predict([[7, 7], [9, 9]]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(model))
    assert printed.strip() == b"[ 1 -1]"
    assert isinstance(model.labels_, cupy.ndarray)


def test_a_polars_null_is_named_by_row():
    with pytest.raises(ValueError, match="first in row 2"):
        DBSCAN().fit(polars_frame({"a": [1.0, 2.0, None]}))
