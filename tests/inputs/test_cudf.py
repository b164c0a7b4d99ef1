"""cuDF's frames and series, through a stand-in that is as strict about conversions as cuDF."""

import pickle
import sys
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuclust import DBSCAN, GDBSCAN, HDBSCAN, STDBSCAN, Equal, KMeans, Within

TABLE = pd.DataFrame({"x": [0, 0.5, 9, 9.5], "count": [1, 1, 2, 2]})


@pytest.fixture
def cudf(emulator, monkeypatch):
    cupy = emulator("sm_89").cupy

    class Frame:
        def __init__(self, host):
            self._host = host

        def __getattr__(self, name):
            if name in ("shape", "ndim", "dtype", "dtypes", "columns", "hasnans"):
                return getattr(self._host, name)
            if name in ("astype", "head", "isna"):
                return lambda *arguments: type(self)(getattr(self._host, name)(*arguments))
            raise AttributeError(name)

        def __len__(self):
            return len(self._host)

        def __getitem__(self, name):
            return module.Series(self._host[name])

        def __array__(self, *_, **__):
            raise TypeError("Implicit conversion to a host NumPy array is not allowed")

        def to_pandas(self):
            return self._host.copy()

        def to_cupy(self, na_value=None):
            if na_value is None and self._host.isna().to_numpy().any():
                raise ValueError("Column must have no nulls.")
            return cupy.asarray(self._host.to_numpy(), order="F")

    kinds = {name: type(name, (Frame,), {}) for name in ("DataFrame", "Series", "Index")}
    module = SimpleNamespace(**kinds)
    monkeypatch.setitem(sys.modules, "cudf", module)
    return module


def test_a_frame_is_clustered_on_its_gpu(cudf):
    frame, weights = cudf.DataFrame(TABLE), cudf.Series(pd.Series([2, 2, 1, 1]))
    model = DBSCAN(1, min_samples=3).fit(frame, sample_weight=weights)
    assert model.device_ == "cuda:0"
    assert_array_equal(model.feature_names_in_, ["x", "count"])
    assert_array_equal(model.predict(frame).get(), [0, 0, -1, -1])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(cudf.DataFrame(TABLE[["count", "x"]]))


def test_a_pickle_holds_no_frame(cudf):
    model = KMeans(2, init=cudf.DataFrame(TABLE[::2])).fit(cudf.DataFrame(TABLE))
    assert_array_equal(pickle.loads(pickle.dumps(model)).init, TABLE[::2])


def test_nulls_are_missing_values(cudf):
    frame = cudf.DataFrame(TABLE.assign(count=pd.array([1, 1, None, 2])))
    with pytest.raises(ValueError, match="first in row 2"):
        KMeans(2).fit(frame)
    assert HDBSCAN(2).fit_predict(frame).get()[2] == -3


def test_text_and_rounded_integers_are_refused_by_name(cudf):
    with pytest.raises(ValueError, match="no number in row 0, column 1"):
        DBSCAN().fit(cudf.DataFrame(TABLE.assign(count=list("abcd"))))
    with pytest.raises(ValueError, match="Column 'count' of X holds the integer"):
        DBSCAN().fit(cudf.DataFrame(TABLE.assign(count=2**60 + 1)))


def test_columns_may_hold_text_and_dates(cudf):
    frame = cudf.DataFrame(TABLE.assign(kind=list("aabc")))
    labels = GDBSCAN([Within(1), Equal("kind")], min_weight=2).fit_predict(frame)
    assert_array_equal(labels.get(), [0, 0, -1, -1])
    days = cudf.Series(pd.Series(np.array([0, 50, 3, 4], "datetime64[D]")))
    model = STDBSCAN(1, timedelta(2), min_samples=2)
    assert_array_equal(model.fit_predict(cudf.DataFrame(TABLE), times=days).get(), [-1, -1, 0, 0])
