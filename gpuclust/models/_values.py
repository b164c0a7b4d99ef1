"""Python values as JSON and numeric arrays. What JSON lacks is an object with the key "$type"."""

import math
import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpuclust.backend.cuda import interchange
from gpuclust.inputs.arrays import read_array, to_host
from gpuclust.inputs.metric_names import read_metric
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.neighborhoods import Equal, Within
from gpuclust.inputs.parameters import InputError
from gpuclust.inputs.sparse import is_sparse, read_sparse

_TAG = "$type"
_GENERATOR = ("key", "position", "has_gauss", "gauss")
_REMEDIES = {
    "metric": "Fit with a metric that has a name, or with metric='precomputed'.",
    "init": "The fitted model does not need it: call set_params(init='k-means++') first.",
    "affinity": "The labels do not need it: call set_params(affinity='precomputed') first.",
    "connectivity": "Pass the matrix that it returns instead.",
    "neighborhood": "Use Within and Equal, or call set_params(neighborhood=None) after the fit.",
    "weight": "Name a column or pass sample_weight, or call set_params(weight=None) after the fit.",
    "random_state": "Use a whole number, or a numpy.random.RandomState made from one.",
}


class Encoder:
    """Makes JSON values, and collects the arrays that they refer to by name."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any, name: str) -> Any:
        """Return `value` for JSON, or refuse it under its `name`."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = float(value) if value.dtype.kind == "f" else value.item()
        if value is None or isinstance(value, int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {_TAG: "float", "value": str(value)}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, list | range):
            return [self.encode(item, name) for item in value]
        if isinstance(value, Mapping) and all(isinstance(k, str) and k != _TAG for k in value):
            return {key: self.encode(item, key) for key, item in value.items()}
        is_array = hasattr(value, "__array__") and not isinstance(value, np.generic)
        if is_array or is_sparse(value) or interchange.is_on_gpu(value):
            return self._matrix(value, name)
        return self._tagged(name, *_parts(value, name))

    def _tagged(self, name: str, kind: str, parts: Mapping[str, Any]) -> dict[str, Any]:
        return {_TAG: kind} | {key: self.encode(part, name) for key, part in parts.items()}

    def _matrix(self, value: Any, name: str) -> Any:
        if is_sparse(value):
            rows = to_host(read_sparse(value, name)) if value.shape[0] else value
            parts = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
            return self._tagged(name, "csr", {"shape": list(rows.shape)} | parts)
        if getattr(getattr(value, "dtype", None), "kind", "f") in "OUT":
            return self.encode(value.tolist(), name)
        array = to_host(read_array(value, name))
        same = (key for key, known in self.arrays.items() if _may_share(known, array, name))
        entry = next(same, None) or f"arrays/{len(self.arrays)}.npy"
        self.arrays[entry] = array
        return {_TAG: "array", "entry": entry}


def _may_share(known: np.ndarray, array: np.ndarray, name: str) -> bool:
    """HDBSCAN and the anchors each hold a copy of the rows, which the file needs only once."""
    is_copy = name == "rows" and known.dtype == array.dtype and np.array_equal(known, array)
    return is_copy or known is array


def _parts(value: Any, name: str) -> tuple[str, dict[str, Any]]:
    if isinstance(value, tuple):
        return "tuple", {"items": list(value)}
    if isinstance(value, slice):
        return "slice", {"start": value.start, "stop": value.stop, "step": value.step}
    if isinstance(value, timedelta | np.timedelta64):
        # pandas' durations are finer than Python's, which they extend.
        span = np.timedelta64(getattr(value, "asm8", value))
        unit, multiple = np.datetime_data(span.dtype)
        return "duration", {"count": int(span.astype(np.int64)) * multiple, "unit": unit}
    if isinstance(value, Metric):
        return "metric", dict(zip(("name", "params"), value.arguments(), strict=True))
    if type(value) in (Within, Equal):
        return type(value).__name__.lower(), vars(value)
    if isinstance(value, np.random.RandomState):
        state: Any = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            found = state["state"]["key"], state["state"]["pos"], state["has_gauss"], state["gauss"]
            return "mt19937", dict(zip(_GENERATOR, found, strict=True))
    kind = "a function" if callable(value) else f"a {type(value).__name__}"
    remedy = _REMEDIES.get(name, "Use numbers, strings, lists or arrays.")
    raise InputError(
        f"{name} holds {kind}, {value!r}, which cannot be saved: a model file holds data and no "
        f"code. {remedy}"
    )


def decode(value: Any, array: Callable[[str], np.ndarray]) -> Any:
    """Undo `Encoder.encode`, given a function from names to arrays."""
    if isinstance(value, list):
        return [decode(item, array) for item in value]
    if not isinstance(value, dict):
        return value
    parts = {key: decode(item, array) for key, item in value.items()}
    if (kind := parts.pop(_TAG, None)) is None:
        return parts
    return array(parts["entry"]) if kind == "array" else _BUILDERS[kind](**parts)


def _csr(shape: list[int], data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> csr_array:
    rows = csr_array((data, indices, indptr), shape=tuple(shape))
    rows.check_format()  # compiled code trusts the indices
    return rows


def _generator(key: Any, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    if not 0 <= position <= len(key) == 624:  # NumPy would read beyond the key
        raise ValueError("the state of a random generator is out of range")
    generator = np.random.RandomState()
    generator.set_state(("MT19937", key, position, has_gauss, gauss))
    return generator


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": lambda value: float(value),
    "tuple": lambda items: tuple(items),
    "slice": lambda start, stop, step: slice(start, stop, step),
    "duration": lambda count, unit: np.timedelta64(count, unit),
    "metric": lambda name, params: read_metric(name, None, params),
    "within": Within,
    "equal": Equal,
    "csr": _csr,
    "mt19937": _generator,
}
