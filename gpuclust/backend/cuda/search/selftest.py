"""Checks a card's tensor cores against the error allowed in `kernels/search/product_bound.cuh`.

NVIDIA does not specify how they round, so the bound is tried on each device before it is trusted.
"""

import warnings
from functools import cache

import numpy as np

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.frame import PANEL_WIDTH
from gpuclust.backend.cuda.search.product import Shape, choose_shape
from gpuclust.backend.cuda.search.tiles import TILE
from gpuclust.backend.cuda.structs import pack

_PANELS = 2


@cache
def tensor_cores_usable(device: Device) -> bool:
    """Tell whether this card passes the self-test, which runs on first use."""
    error = accumulation_error(device)
    if error > 1:
        warnings.warn(
            f"The tensor cores of cuda:{device.ordinal} failed the self-test, with {error:.3g} "
            "times the allowed error. Results stay exact, but come from the slower difference "
            "kernel.",
            RuntimeWarning,
            stacklevel=2,
        )
    return error <= 1


def accumulation_error(device: Device) -> float:
    """Return the worst error of one hard tile of products, as a share of the allowance."""
    width = _PANELS * PANEL_WIDTH
    points, first = _hard_tile(width)
    warpgroups = choose_shape(device, _PANELS).warpgroups
    shape = Shape(TILE, 2 if warpgroups else 1, False, warpgroups, 1)
    sums = device.xp.asarray(first)
    kernel = pack(
        "ProductProbe",
        panels=device.xp.asarray(_as_panels(points)),
        count=_PANELS,
        sums=sums,
        kStages=shape.stages,
        kWarpgroups=warpgroups,
    )
    device.launch(kernel, 1, shape.shared_bytes(_PANELS))
    exact = points.astype(np.float64)
    allowed = (width + 8) * 2.0**-23 * (np.abs(first) + np.abs(exact) @ np.abs(exact).T)
    errors = np.abs(sums.get() - (first + exact @ exact.T)) / allowed
    return float(np.nan_to_num(errors, nan=np.inf).max())


def _hard_tile(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return fp16 points and first sums that provoke truncation, cancellation and swamping."""
    rng = np.random.default_rng(0)
    points = rng.uniform(1, 2, (TILE, width))
    points[32:64] *= rng.choice([-1, 1], (32, width))
    points[64:96] *= 2.0 ** rng.integers(-14, 15, (32, width))
    points[96:, 0] = 2.0 ** rng.integers(8, 15, 32)
    points = points.astype(np.float16)
    products = points.astype(np.float64) @ points.astype(np.float64).T
    return points, (products * rng.choice([0, -1, 1, 1e4, -1e7], products.shape)).astype(np.float32)


def _as_panels(points: np.ndarray) -> np.ndarray:
    words = points.reshape(TILE, _PANELS, 8, 8).transpose(1, 0, 2, 3)
    rows = np.arange(TILE)[:, None]
    return np.ascontiguousarray(words[:, rows, np.arange(8) ^ rows % 8]).view(np.uint8)
