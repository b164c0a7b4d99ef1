"""What a variant takes of a multiprocessor, and so how many of its blocks run there at once."""

import re
from typing import NamedTuple

from gpuclust.backend.cuda import sources
from gpuclust.backend.cuda.search.product import RESERVED_BYTES
from tests.compilation import variants

# A multiprocessor has four register files, and a warp takes whole units from one of them.
_FILES, _FILE_REGISTERS, _REGISTER_UNIT = 4, 16384, 256


class Resources(NamedTuple):
    """Registers of a thread, shared bytes of a block, resident blocks, and what limits those."""

    registers: int
    shared: int
    blocks: int
    occupancy: float
    limit: str


def resources(variant, capability, log):
    """Read the compiler's report. Tile kernels count with the widest rows that get their shape."""
    model = variants.CARDS[capability]
    threads = sources.declarations()[variant.partition("<")[0]].threads
    registers = int(re.search(r"Used (\d+) registers", log)[1])
    static = re.search(r"(\d+) bytes smem", log)
    shared = (int(static[1]) if static else 0) + variants.dynamic_bytes(variant, capability)
    warps = _FILES * (_FILE_REGISTERS // (-(-32 * registers // _REGISTER_UNIT) * _REGISTER_UNIT))
    taken = shared + (RESERVED_BYTES if capability >= 80 else 0)
    fitting = {
        "threads": model.threads_per_multiprocessor // threads,
        "registers": 32 * warps // threads,
        "shared memory": model.shared_per_multiprocessor // max(taken, 1),
    }
    limit = min(fitting, key=fitting.get)
    occupancy = fitting[limit] * threads / model.threads_per_multiprocessor
    return Resources(registers, shared, fitting[limit], occupancy, limit)
