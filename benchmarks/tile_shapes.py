"""Time the choices that depend on the card, one at a time, on GPU rows.

They are the shapes of the tensor-core kernel, which order `choose_shape`, and the `CONSTANTS`.

python -m benchmarks.tile_shapes dbscan/embeddings-1Mx384/eps60
"""

import argparse
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import product
from typing import Any
from unittest import mock

from benchmarks.families import all_rows
from benchmarks.timeline import our_call, seconds
from benchmarks.workspace import open_workspace
from gpuclust.backend.cuda import discovery, sources
from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search import product as tiles

CONSTANTS: dict[str, dict[str, tuple[int, ...]]] = {
    "TreeSearch": {
        "search/tree_search.cu:kMostBlocks": (2, 3, 4, 6, 8),
        "search/tree_search.cu:kFewTakers": (8, 14, 20),
        "search/tree_search.cu:kManyHits": (2, 4, 8, 33),
    },
    "DifferenceSearch": {"search/difference_tiles.cu:kMostBlocks": (3, 4, 5)},
    "ProductSearch": {"search.tiles._LONGEST_CHUNK": (64, 256, 1024)},
    "MoveRows": {"kmeans.sums._BLOCKS_PER_MULTIPROCESSOR": (1, 2, 4)},
    "TryTrials": {"kmeans.seeding._BLOCKS_PER_MULTIPROCESSOR": (2, 4, 8)},
    "TryTrials|ReachStep|ChoosePairs|PlanMoves": {
        "rounds.GRAPH_LAUNCHES": (16, 64, 256),
        "rounds.FEWEST_SPARED": (0, 64, 256, 10**9),
    },
}
"""For a call that launches one of these kernels, the values to try in a kernel file or a module."""

Setting = tuple[str, AbstractContextManager[Any]]


def shapes(device: Device, chosen: tiles.Shape, panels: int) -> Iterator[tiles.Shape]:
    """Yield the deepest pipeline that fits for each engine, residency and number of blocks."""
    engines = sorted({False, chosen.warpgroups}, reverse=True)
    most_blocks = 3 if chosen.columns == 128 else 6
    for warpgroups, resident, blocks in product(engines, (True, False), range(1, most_blocks + 1)):
        depths = (6, 4, 3, 2) if warpgroups else (6, 4, 3, 2, 1)
        options = (tiles.Shape(chosen.columns, s, resident, warpgroups, blocks) for s in depths)
        deepest = next((shape for shape in options if shape.fits(device, panels)), None)
        if deepest and (warpgroups == chosen.warpgroups or blocks == 2):
            yield deepest


@contextmanager
def constant(device: Device, place: str, value: int) -> Iterator[None]:
    """Change one of the `CONSTANTS`. Kernels are then loaded anew, from the changed source."""
    file, in_kernel, name = place.rpartition(":")
    if not in_kernel:
        with mock.patch(f"gpuclust.backend.cuda.{place}", value):
            yield
        return
    text, found = re.subn(
        rf"(constexpr int {name} = )[^;]+", rf"\g<1>{value}", sources.files()[file]
    )
    if found != 1:
        raise LookupError(f"{file} declares {name} {found} times")
    with (
        mock.patch.dict(sources.files(), {file: text}),
        mock.patch.multiple(device, _functions={}, _shared_allowed={}),
    ):
        yield


def settings(device: Device, call: Callable[[], object]) -> Iterator[Setting]:
    """Make a call once, and yield a name and a patch for each choice that can affect it."""
    loaded: dict[str, Any] = {}
    with (
        mock.patch.object(tiles, "choose_shape", wraps=tiles.choose_shape) as choices,
        mock.patch.multiple(device, _functions=loaded, _shared_allowed={}),
    ):
        call()
    if choices.called:
        chosen, panels = tiles.choose_shape(*choices.call_args.args), choices.call_args.args[1]
        for shape in shapes(device, chosen, panels):
            name = f"{shape}{' (now)' * (shape == chosen)}"
            yield name, mock.patch.object(tiles, "choose_shape", return_value=shape)
    for kernels, places in CONSTANTS.items():
        if any(re.match(kernels, variant) for variant in loaded):
            for place, values in places.items():
                yield from ((f"{place} = {v}", constant(device, place, v)) for v in values)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tile_shapes", description=__doc__)
    parser.add_argument("rows", nargs="+", help="parts of row names")
    wanted = parser.parse_args().rows
    space, device = open_workspace("cuda"), discovery.open_backend(0).device
    for row in all_rows("cuda"):
        if not any(part in row.name for part in wanted):
            continue
        call = our_call(space, row)
        unchanged: Setting = row.name, nullcontext()
        for name, patch in [unchanged, *settings(device, call)]:
            with patch:
                call()  # compiles
                best = min(seconds(space, call) for _ in range(2))
            print(f"{best * 1e3:9.2f} ms  {name}", flush=True)


if __name__ == "__main__":
    main()
