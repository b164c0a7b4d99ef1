"""Host code for `kernels/merge_rounds.cu` and `kernels/cheapest.cuh`."""

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.rounds import Rounds
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.cuda.traversal import Traversal
from gpuclust.backend.interface import Array
from gpuclust.backend.pairs import Form, Merging, Method, Pairs, Partners


def merge_rounds(
    device: Device, pairs: Pairs, method: Method, state: Merging, slots: Array, rounds: int
) -> None:
    """See `Backend.merge_rounds`."""
    values, n_slots = pairs.values, len(slots)
    if pairs.form == Form.GIVEN:
        costs, lanes = pack("StoredCosts", matrix=values, pitch=len(values)), 32
    else:
        width, n = values.shape
        costs, lanes = pack("CentroidCosts", centroids=values, n=n, width=width), 1
    fields = {name: array for name, array in state._asdict().items() if name != "squares"}
    struct = pack("Merging", **fields, slots=slots, n_slots=n_slots, method=int(method))
    blocks = {
        "FindPartners": min(n_slots, 8 * device.multiprocessors),
        "ChoosePairs": 1,
        "UpdatePartners": -(-n_slots * lanes // 128),
    }
    launches = [(pack(name, costs=costs, state=struct), count) for name, count in blocks.items()]
    Rounds(device, launches, rounds).run(rounds)


def improve_partners(
    traversal: Traversal,
    queries: Array,
    query_slots: Array,
    point_slots: Array,
    sizes: Array,
    found: Partners,
) -> None:
    """See `Index.improve_partners`."""
    arranged = traversal.arrange(queries)
    reducer = pack(
        "Cheapest",
        k=found.slots.shape[1],
        smallest=sizes[point_slots].min(keepdims=True),
        sizes=sizes,
        query_slots=query_slots,
        point_slots=point_slots,
        places=arranged.originals,
        originals=traversal.points.originals,
        costs=found.costs,
        partners=found.slots,
    )
    traversal.search("finding partners", reducer, arranged)
