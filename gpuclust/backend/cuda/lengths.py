"""Host code for `kernels/lengths.cu` and `kernels/splinter.cu`."""

import math

import numpy as np

from gpuclust.backend import progress
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.rounds import Rounds
from gpuclust.backend.cuda.structs import Struct, pack
from gpuclust.backend.cuda.traversal import norm_struct, paced
from gpuclust.backend.interface import Array
from gpuclust.backend.pairs import Form, Pairs, Spans

_PLAN_LENGTH = 32
_MOST_PLANS_UNSEEN = 64


def _pairs_struct(pairs: Pairs) -> Struct:
    values, n = pairs.values, len(pairs.rows)
    if pairs.form == Form.GIVEN:
        return pack("GivenPairs", matrix=values, rows=pairs.rows, n=n, pitch=len(values))
    norm, form = norm_struct(pairs.p), int(pairs.form)
    return pack(
        "PointPairs", norm=norm, columns=values, n=n, width=len(values), p=pairs.p, form=form
    )


def _groups(device: Device, starts: Array, n: int) -> Array:
    positions = device.xp.arange(n, dtype=np.int32)
    return device.xp.searchsorted(starts[1:], positions, side="right").astype(np.int32)


def lengths(device: Device, pairs: Pairs, positions: Array, out: Array) -> None:
    """See `Backend.lengths`."""
    count = len(positions)
    kernel = pack("Lengths", pairs=_pairs_struct(pairs), positions=positions, count=count, out=out)
    device.launch(kernel, -(-count // 32) * -(-len(pairs.rows) // 256))


def fold_runs(device: Device, values: Array, starts: Array, axis: int, greatest: bool) -> Array:
    """See `Backend.fold_runs`."""
    shape = list(values.shape)
    shape[axis] = len(starts) - 1
    folded = device.xp.empty(tuple(shape), np.float64)
    device.each(
        "FoldRuns",
        folded.size,
        values=values,
        starts=starts,
        runs=shape[axis],
        length=values.shape[axis],
        inner=math.prod(shape[axis + 1 :]),
        size=folded.size,
        greatest=greatest,
        folded=folded,
    )
    return folded


def spans(device: Device, pairs: Pairs, starts: Array) -> Spans:
    """See `Backend.spans`."""
    n, struct = len(pairs.rows), _pairs_struct(pairs)
    found = Spans(*(device.xp.empty(n, np.float64) for _ in Spans._fields))
    fixed = {"pairs": struct, "groups": _groups(device, starts, n), "starts": starts}
    first = 2**38 // (n * (1 if pairs.form == Form.GIVEN else len(pairs.values) + 8))
    for start, stop in paced(device, "measuring clusters", n, first, 128 * device.multiprocessors):
        device.each(
            "MeasureSpans", stop - start, first=start, stop=stop, **fixed, **found._asdict()
        )
    return found


def splinters(device: Device, pairs: Pairs, starts: Array, totals: Array, wanted: Array) -> Array:
    """See `Backend.splinters`."""
    xp, n, n_groups = device.xp, len(totals), len(wanted)
    # In one array, so that one copy brings both. Reduced on the host: CuPy compiles a sum of int32
    # anew, for seconds, for each size class.
    counts = xp.zeros((2, n_groups), np.int32)
    counts[1] = wanted.astype(np.int32) - 1
    moved = xp.zeros(n, np.bool_)
    state = pack(
        "Splinters",
        groups=_groups(device, starts, n),
        totals=totals,
        inward=xp.zeros(n, np.float64),
        moved=moved,
        starts=starts,
        made=counts[0],
        planned=xp.zeros(n_groups, np.int32),
        confirmed=counts[1],
        positions=xp.empty((n_groups, _PLAN_LENGTH), np.int32),
        gains=xp.empty((n_groups, _PLAN_LENGTH), np.float64),
    )
    blocks = {"PlanMoves": n_groups, "CheckMoves": -(-n // 128), "MakeMoves": -(-n // 128)}
    struct = _pairs_struct(pairs)
    launches = [(pack(name, pairs=struct, state=state), count) for name, count in blocks.items()]
    plans, unfinished = 2, True
    while unfinished:
        Rounds(device, launches, plans).run(plans)
        plans = min(2 * plans, _MOST_PLANS_UNSEEN, 1 + 2**28 // pairs.values.size)
        made, confirmed = counts.get()
        unfinished = confirmed.max() >= 0
        progress.report("splitting", int(made.sum()), n)
    return moved
