"""Rounds of agglomeration, through `kernels/linkage/merging.cu`."""

from gpuclust.backend.cuda.device import Device
from gpuclust.backend.cuda.rounds import Rounds
from gpuclust.backend.cuda.structs import pack
from gpuclust.backend.interface import Array
from gpuclust.backend.interface.linkage import Dissimilarities, Linkage, Merging
from gpuclust.backend.norms import Form


def merge_rounds(
    device: Device,
    points: Dissimilarities,
    method: Linkage,
    state: Merging,
    slots: Array,
    rounds: int,
) -> None:
    """See `LinkagePrimitives.merge_rounds`."""
    values, n_slots = points.values, len(slots)
    if points.form == Form.GIVEN:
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
