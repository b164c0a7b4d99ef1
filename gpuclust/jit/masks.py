"""Sets of up to 64 lanes as the bits of an integer.

Building one is a vector loop without branches, after which only the hits cost anything.
"""

from typing import Any

import numpy as np
from numba import types

from gpuclust.jit.compiler import inlined, instruction

MASK_LANES = 64


@inlined
def at_most(values: np.ndarray, limit: float) -> int:
    """Return the lanes whose value does not exceed `limit`."""
    mask = 0
    for lane in range(len(values)):
        mask |= (values[lane] <= limit) << lane
    return mask


@inlined
def within_radii(values: np.ndarray, radii: np.ndarray, i: int, first: int, mirror: bool) -> int:
    """Return the lanes within radius i or, with `mirror`, within their own from `first` on."""
    mask, limits = at_most(values, radii[i]), radii[first:]
    for lane in range(len(values) if mirror else 0):
        mask |= (values[lane] <= limits[lane]) << lane
    return mask


@inlined
def pop_lane(mask: int) -> tuple[int, int]:
    """Split a mask that is not empty into its lowest lane and the rest."""
    lane = _trailing_zeros(mask)
    return lane, mask ^ (1 << lane)


@instruction
def _trailing_zeros(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate
