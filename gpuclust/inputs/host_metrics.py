"""Metrics that are no p-norm, and run on the CPU: SciPy's, "nan_euclidean", and functions."""

import copy
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from gpuclust.backend.cuda import interchange
from gpuclust.backend.interface import Array, Backend
from gpuclust.backend.norms import Custom, Form
from gpuclust.backend.sparse.rows import SparseRows, dense
from gpuclust.inputs.arrays import is_cudf, read_array, to_host, working_dtype
from gpuclust.inputs.metrics import BOOLEAN_NAMES, Metric
from gpuclust.inputs.parameters import InputError, RowError, check_flag
from gpuclust.inputs.points import to_device
from gpuclust.inputs.ranges import check_integers
from gpuclust.jit.compiler import compiled

_SCIPY_NAMES = {"matching": "hamming", "sokalmichener": "rogerstanimoto"}
_FITTED = {"seuclidean": "V", "mahalanobis": "VI"}
_RATIOS_OF_SIZES = ("braycurtis", "dice", "sokalsneath")
"""SciPy gives 0 / 0 for two empty rows. They are equal, and so at 0, as under "jaccard"."""

_DENSE_VALUES = 1 << 21
_COST_OF_CALL = 1 << 16


class HostMetric(Metric):
    """A symmetric function of two rows. Its distances count as reduced."""

    form = Form.REDUCED
    is_norm = False
    _undefined_for = "constant or all-zero ones"

    def __init__(self, metric: str | Callable[..., float], params: Mapping[str, Any]) -> None:
        super().__init__(p=1.0)
        self._metric, self._params = metric, {key: _own(params[key]) for key in params}
        self._name = repr(getattr(metric, "__name__", metric))
        self._ensure_all_finite: bool | str = True
        self._checks_distances = True
        if metric == "mahalanobis" and "V" in params:
            covariance = self._params.pop("V")
            if "VI" not in params:
                self._params["VI"] = _inverse(read_array(covariance, "V"), "V")

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        return self._metric, dict(self._params)

    def points(self, backend: Backend, X: Array, name: str = "X") -> Array:
        if backend.xp is not np:
            raise InputError(
                f"The metric {self._name} runs only on the CPU, but the device is {backend.name}. "
                "Pass device='cpu', or choose 'euclidean', 'manhattan', 'chebyshev', 'minkowski', "
                "'cosine' or 'haversine', which run on a GPU."
            )
        key = _FITTED.get(self._metric) if isinstance(self._metric, str) else None
        # SciPy would estimate it anew from each tile. The first rows seen are the fitted ones.
        if key is not None and key not in self._params:
            self._params[key] = self._estimate(key, X)
        return X

    def checked(
        self,
        backend: Backend,
        matrix: Array,
        name: str = "X",
        dtype: Any = None,
        beside: Array = None,
    ) -> Array:
        strict = self._checks_distances or self._ensure_all_finite is True
        if strict or isinstance(matrix, SparseRows):
            return super().checked(backend, matrix, name, dtype)
        check_integers(matrix, name)
        rows = self.points(
            backend, to_device(backend, matrix, dtype or working_dtype(matrix)), name
        )
        if self._ensure_all_finite and (infinite := np.isinf(rows).any(axis=1)).any():
            raise RowError(
                f"{name} contains infinity, first in row {{row}}. "
                "Drop such rows, or write NaN for a value that is missing.",
                infinite.argmax(),
            )
        return rows

    def unchecked(self, ensure_all_finite: bool | str) -> Metric:
        if ensure_all_finite not in (False, "allow-nan"):
            return self
        lenient = copy.copy(self)
        lenient._ensure_all_finite, lenient._checks_distances = ensure_all_finite, False
        return lenient

    def comparable(self, queries: Array, X: Array) -> tuple[Array, ...]:
        return queries, X

    def reduced(self, backend: Backend, X: Array, Y: Array) -> Array:
        return self._measure(X, Y)

    def near(self, backend: Backend, X: Array, Y: Array, limit: float) -> Array:
        return self._searched(X, Y) <= limit

    def norm(self, points: Array, searching: bool = True) -> Custom:
        measure = self._searched if searching else self._measure
        return Custom(measure, self.pair_cost(points.shape[1]))

    def pair_cost(self, n_features: int) -> int:
        if callable(self._metric):
            return _COST_OF_CALL
        return 8 * n_features * (n_features if self._metric == "mahalanobis" else 1)

    def _estimate(self, key: str, X: Array) -> np.ndarray:
        if isinstance(X, SparseRows):
            raise InputError(f"With sparse input, the metric {self._name} needs its {key} given.")
        if key == "V":
            return np.var(X, axis=0, ddof=1, dtype=np.float64)
        return _inverse(np.cov(X.T, dtype=np.float64), "of X")

    def _searched(self, X: Array, Y: Array) -> np.ndarray:
        """Return the distances by which neighbours are found."""
        return self._measure(X, Y)

    def _raw(self, X: Array, Y: Array) -> np.ndarray:
        out = np.empty((len(X), len(Y)))
        step = max(_DENSE_VALUES // X.shape[1], 1)
        for top in range(0, len(X), step):
            rows = self._prepared(X[top : top + step])
            for left in range(0, len(Y), step):
                columns = self._prepared(Y[left : left + step])
                out[top : top + step, left : left + step] = self._block(rows, columns)
        return out

    def _measure(self, X: Array, Y: Array) -> np.ndarray:
        out = self._raw(X, Y)
        if not self._checks_distances:
            return out
        sound = (out > -1e-9) & (out < math.inf)
        if not sound.all():
            raise InputError(
                f"The metric {self._name} gave {out[~sound][0]} for two rows, which is no "
                f"distance. Drop the rows on which it is undefined, such as {self._undefined_for}, "
                "or choose another metric."
            )
        return np.maximum(out, 0, out=out)

    def _prepared(self, X: Array) -> Any:
        if not callable(self._metric):
            return dense(X).astype(bool if self._metric in BOOLEAN_NAMES else np.float64)
        if not isinstance(X, SparseRows):
            return X.copy()  # the caller's data stays as it is, whatever the function does
        matrix = to_host(X)
        return [matrix[row : row + 1] for row in range(len(X))]

    def _block(self, rows: Any, columns: Any) -> Any:
        metric, params = self._metric, self._params
        if callable(metric):
            found = [[metric(u, v, **params) for v in columns] for u in rows]
            return np.reshape(found, (len(rows), len(columns)))
        try:
            found = cdist(rows, columns, _SCIPY_NAMES.get(metric, metric), **params)
        except TypeError as error:
            raise InputError(
                f"The metric {self._name} does not take these parameters: {', '.join(params)}. "
                "See scipy.spatial.distance.cdist."
            ) from error
        if metric in _RATIOS_OF_SIZES:
            found[np.ix_(~rows.any(axis=1), ~columns.any(axis=1))] = 0
        return found


class NanEuclidean(HostMetric):
    """The Euclidean distance over the columns that both rows have, scaled up to all (Dixon 1979).

    It is NaN for rows without a column in common, which a search takes as infinitely far apart.
    """

    _undefined_for = "those without a column in common"

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__("nan_euclidean", params)
        for key in params.keys() - {"missing_values", "squared", "copy"}:
            raise InputError(
                f"The metric {self._name} has no parameter {key!r}. It takes missing_values, "
                "squared and copy."
            )
        self._squared = check_flag("squared", params.get("squared", False))
        missing = params.get("missing_values", math.nan)
        if not isinstance(missing, numbers.Real):
            raise InputError(f"missing_values must be a number or NaN, got {missing!r}.")
        self._missing = float(missing)
        self._ensure_all_finite = "allow-nan" if math.isnan(self._missing) else True

    def unchecked(self, ensure_all_finite: bool | str) -> Metric:
        """As in scikit-learn, `missing_values` alone decides whether NaN may be in the input."""
        lenient = copy.copy(self)
        lenient._checks_distances = False
        return lenient

    def why_infinite(self) -> str:
        return (
            f"Under the metric {self._name}, some rows of X share a column with too few others, or "
            "their distances overflow float64. Drop rows that are nearly empty or extreme."
        )

    def _searched(self, X: Array, Y: Array) -> np.ndarray:
        distances = self._raw(X, Y)
        distances[np.isnan(distances)] = math.inf
        return distances

    def _prepared(self, X: Array) -> Any:
        rows = super()._prepared(X)
        # Rounded as the rows are, or float32 rows would never equal a mark such as -99.9.
        with np.errstate(over="ignore"):
            rows[rows == X.dtype.type(self._missing)] = math.nan
        return rows

    def _block(self, rows: Any, columns: Any) -> Any:
        squares, shared = np.zeros((len(rows), len(columns))), np.empty(len(columns))
        _scaled_squares(np.ascontiguousarray(rows), columns.T.copy(), shared, squares)
        return squares if self._squared else np.sqrt(squares, out=squares)


def _own(value: Any) -> Any:
    """Copy a parameter that is an array or a container, so the caller cannot change it later."""
    if is_cudf(value) or interchange.is_on_gpu(value):
        return to_host(read_array(value, "metric_params"))
    is_container = isinstance(value, list | tuple | dict) or hasattr(value, "__array__")
    return copy.deepcopy(value) if is_container else value


def _inverse(covariance: np.ndarray, name: str) -> np.ndarray:
    try:
        return np.linalg.inv(np.atleast_2d(covariance).astype(np.float64)).T
    except np.linalg.LinAlgError:
        raise InputError(
            f"The covariance {name} is singular or not square, so 'mahalanobis' has no inverse to "
            "use. Drop constant and dependent columns, or give VI."
        ) from None


@compiled
def _scaled_squares(
    rows: np.ndarray, transposed: np.ndarray, shared: np.ndarray, squares: np.ndarray
) -> None:
    """Fill the zeros of `squares`. `shared` is scratch, for counts of the columns in common."""
    width, count = transposed.shape
    for i in range(len(rows)):
        sums = squares[i]
        for j in range(count):
            shared[j] = 0
        for column in range(width):
            value, others = rows[i, column], transposed[column]
            for j in range(count):
                difference = value - others[j]
                present = not math.isnan(difference)
                sums[j] += difference * difference if present else 0.0
                shared[j] += present
        for j in range(count):
            sums[j] = sums[j] * (width / shared[j]) if shared[j] else math.nan
