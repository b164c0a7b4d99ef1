"""Sees other libraries' GPU arrays as CuPy arrays without a copy, and those as NumPy arrays."""

from typing import Any

from gpuclust.backend.cuda import discovery, transfers
from gpuclust.backend.interface import Array

_DLPACK_CUDA = (2, 13)  # device memory and managed memory


def is_on_gpu(array: Any) -> bool:
    """Tell whether `array` lives in CUDA memory. This does not import CuPy."""
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def view(array: Any) -> Array:
    """Return a CuPy view. Either protocol makes the current stream wait for the producer's."""
    cupy = discovery.open_backend().xp
    if isinstance(array, cupy.ndarray):
        return array
    if not hasattr(array, "__dlpack_device__"):
        return cupy.asarray(array)
    with cupy.cuda.Device(array.__dlpack_device__()[1]):
        return cupy.from_dlpack(array)


def to_host(array: Array) -> Array:
    """Return a NumPy copy of a CuPy array on any GPU."""
    return transfers.download(discovery.import_cupy(), array)
