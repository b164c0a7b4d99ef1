"""Norms and matrices as the structs that kernels take."""

import math

import numpy as np

from gpuclust.backend import norms
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.interface import Array


def norm_struct(p: float) -> Struct:
    """Return the p-norm of `kernels/common/norms.cuh`."""
    named = {1: "Manhattan", 2: "Euclidean", math.inf: "Chebyshev"}
    if p in named:
        return pack(named[p])
    return pack("WholePower", p=int(p)) if norms.is_whole(p) else pack("RealPower", p=p)


def search_norm(device: Device, p: norms.Norm, width: int, margins: Array | None = None) -> Struct:
    """Return a norm of either kind, for points padded with zeros to `width` columns."""
    if not isinstance(p, norms.Grouped):
        return norm_struct(p)
    rules = [(power, limit if ends else -1.0) for power, limit, ends in p.rules()]
    rules += [(2.0, -1.0)] * (width - len(rules))
    return pack("Grouped", rules=device.xp.asarray(np.array(rules, np.float64)), margins=margins)


def rows_struct(X: Array) -> Struct:
    """Return a matrix as `Rows`."""
    return pack("Rows", values=X, n=X.shape[0], width=X.shape[1])
