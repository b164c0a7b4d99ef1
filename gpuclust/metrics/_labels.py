"""Reads labels of any kind, and applies the noise policy."""

from typing import Any

import numpy as np

from gpuclust.algorithms.distances.groups import Grouping
from gpuclust.backend.counting import count_labels
from gpuclust.backend.cuda import interchange
from gpuclust.backend.interface import Array
from gpuclust.execution.job import Job
from gpuclust.inputs.arrays import gpu_of, is_cudf, read_array, to_host
from gpuclust.inputs.incomplete import is_noise
from gpuclust.inputs.parameters import InputError, RowError, check_choice

NOISE_POLICIES = {
    "exclude": "noise rows are left out",
    "cluster": "all noise counts as one cluster",
    "singletons": "each noise row counts as a cluster of its own",
}


def read_labels(labels: Any, name: str, length: int | None = None) -> Array:
    """Return a NumPy or CuPy vector of numbers, text or objects, with none missing."""
    labels = labels.to_pandas() if is_cudf(labels) else labels
    is_tensor = hasattr(labels, "detach") or interchange.is_on_gpu(labels)
    array = read_array(labels, name) if is_tensor else np.asarray(labels)
    if array.ndim != 1:
        raise InputError(
            f"{name} must be 1D, with one label for each row, got the shape {tuple(array.shape)}. "
            f"For a column, pass {name}.ravel(); for probabilities, {name}.argmax(axis=1)."
        )
    if length is not None and len(array) != length:
        raise InputError(f"{name} has {len(array):,} labels, but there are {length:,} rows.")
    # NumPy spells NaN out when it turns a list into text, and its StringDType hides it from `!=`.
    is_list_of_text = array.dtype.kind in "US" and not hasattr(labels, "dtype")
    array = array.astype(object) if array.dtype.kind == "T" else array
    cells = np.array(labels, object) if is_list_of_text else array
    if (is_list_of_text or array.dtype.kind in "fmM") and (cells != cells).any():
        raise RowError(
            f"{name} is NaN in row {{row}}. Drop such rows, or give them a label.",
            (cells != cells).argmax(),
        )
    return _from_objects(array, name) if array.dtype.kind == "O" else array


def named_labels(labels: Any, name: str, length: int | None = None) -> np.ndarray:
    """Return checked labels on the host, with the objects that `read_labels` would number."""
    labels = labels.to_pandas() if is_cudf(labels) else labels
    checked = read_labels(labels, name, length)
    is_tensor = hasattr(labels, "detach") or gpu_of(checked) is not None
    return to_host(checked) if is_tensor else np.asarray(labels)


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    """Sort only the distinct objects. Plain integers stay themselves, so that -1 is still noise."""
    items = array.tolist()
    try:
        distinct = sorted(set(items))
        if any(item is None or item != item for item in distinct):
            raise TypeError("one is missing")
    except TypeError as error:
        raise InputError(
            f"{name} has missing labels, or labels of mixed kinds ({error}). Drop such rows, or "
            f"pass {name}.astype(str)."
        ) from None
    if all(isinstance(item, int | float | np.number) for item in distinct):
        return np.array(items)
    codes = {item: code for code, item in enumerate(distinct)}
    return np.fromiter(map(codes.__getitem__, items), np.int64, len(items))


def encode(job: Job, labels: Array) -> tuple[Array, int]:
    """Return int64 codes in the labels' own order, and a number above all. Some may be unused."""
    if len(labels) and labels.dtype.kind in "iub" and labels.dtype != np.uint64:
        labels = job.take(labels)
        low, high = int(labels.min()), int(labels.max())
        if high - low <= len(labels):
            codes = labels.astype(np.int64, copy=False)
            return codes - low if low else codes, high - low + 1
    xp = np if gpu_of(labels) is None or job.backend.xp is np else job.backend.xp
    distinct, codes = xp.unique(
        labels if gpu_of(labels) is None else job.take(labels), return_inverse=True
    )
    return job.take(codes, np.int64), len(distinct)


def noise_mask(job: Job, labels: Array) -> Array:
    """Return, on the back end, which labels are the numbers -1, -2 or -3."""
    if labels.dtype.kind not in "if":
        return job.backend.xp.zeros(len(labels), np.bool_)
    return job.take(is_noise(labels if gpu_of(labels) is None else job.take(labels)))


def read_grouping(job: Job, labels: Array, noise: str) -> Grouping:
    """Number the clusters from 0 without gaps, treating noise as the policy says."""
    check_choice("noise", noise, NOISE_POLICIES)
    xp = job.backend.xp
    codes, span = encode(job, labels)
    apart = None if noise == "cluster" else noise_mask(job, labels)
    if noise == "singletons":
        codes = xp.where(apart, span + xp.arange(len(codes)), codes)
    # Place 0 collects the rows that are left out.
    places = xp.where(apart, 0, codes + 1) if noise == "exclude" else codes + 1
    counts = count_labels(xp, places, int(places.max()) + 1)[1:]
    numbers = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts > 0)]) - 1
    return Grouping(numbers.astype(np.int32)[places], job.backend.to_host(counts[counts > 0]))
