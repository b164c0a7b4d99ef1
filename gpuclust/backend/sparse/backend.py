"""A back end whose primitives also take `SparseRows` wherever they take points."""

from types import ModuleType
from typing import Any

from gpuclust.backend.interface import Backend
from gpuclust.backend.norms import Custom
from gpuclust.backend.sparse import arrays, density, distances, kmeans, search, spanning_tree
from gpuclust.backend.sparse.loops import SparseDevice, SparseLoops
from gpuclust.backend.sparse.rows import SparseRows


class SparseBackend:
    """See `gpuclust.backend.interface.Backend`. Dense arrays go to the back end inside.

    Results are those for the dense rows, except that a Euclidean distance to a dense centre is
    only within `TOLERANCE`, and for what `loops` says of angular rows.
    """

    def __init__(self, backend: Backend, loops: SparseLoops) -> None:
        self._dense, device = backend, SparseDevice(backend, loops)
        self.arrays: Any = _Family(backend.arrays, arrays, device)
        self.distances: Any = _Family(backend.distances, distances, device, operands=2)
        self.search: Any = _Family(backend.search, search, device)
        self.density: Any = _Family(backend.density, density, device)
        self.spanning_tree: Any = _Family(backend.spanning_tree, spanning_tree, device)
        self.kmeans: Any = _Family(backend.kmeans, kmeans, device)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dense, name)


class _Family:
    """Calls a primitive's sparse form if one of its first `operands` arguments is sparse."""

    def __init__(
        self, dense: Any, sparse: ModuleType, device: SparseDevice, operands: int = 1
    ) -> None:
        self._dense, self._sparse, self._device, self._operands = dense, sparse, device, operands

    def __getattr__(self, name: str) -> Any:
        def primitive(*arguments: Any, **options: Any) -> Any:
            operands = arguments[: self._operands]
            is_sparse = any(isinstance(each, SparseRows | search.Graph) for each in operands)
            # A custom distance reads the rows itself, in whichever form they come.
            if not is_sparse or any(isinstance(each, Custom) for each in arguments):
                return getattr(self._dense, name)(*arguments, **options)
            if hasattr(self._sparse, name):
                return getattr(self._sparse, name)(self._device, *arguments, **options)
            return getattr(self._device.loops, name)(*arguments, **options)  # a loop is all of it

        return primitive
