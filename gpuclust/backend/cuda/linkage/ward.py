"""The search for nearest partners under Ward's cost, which `kernels/linkage/ward.cuh` computes."""

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.search.index import CudaIndex
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.linkage import Partners


def ward_partners(
    device: Device,
    index: CudaIndex,
    queries: Array,
    query_slots: Array,
    point_slots: Array,
    sizes: Array,
    found: Partners,
) -> None:
    """See `LinkagePrimitives.ward_partners`."""
    traversal = index.traversal
    arranged = traversal.arrange(queries)
    reducer = pack(
        "WardPartners",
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
