"""`Blocks` as futures on a Dask cluster.

The rows are cut into even blocks, as many for each worker thread, whatever the array's chunks. A
block is a task's result like any other, so Dask frees, spills and recomputes it. What a worker has
prepared on its device hangs on that result, and is never serialised.
"""

import operator
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future, as_completed, get_client

from gpuclust.algorithms.blocks import Block, Blocks
from gpuclust.backend.interface import Array, Backend
from gpuclust.dask._arrays import like, read_sample_weight
from gpuclust.execution.datasets import BlockJob, Dataset
from gpuclust.execution.job import Job, running
from gpuclust.execution.selection import select_backend
from gpuclust.inputs.arrays import read_array, read_matrix
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.parameters import InputError, RowError
from gpuclust.inputs.weights import Weigher

T = TypeVar("T")
DEFAULT_BLOCK_SIZE = "1 GiB"


@contextmanager
def spread_out(data: Dataset, device: str, work: float) -> Iterator["DaskJob"]:
    """Hold a Dask array's checked points on the workers, for a job of this much `work`.

    An error or Ctrl-C cancels the waiting tasks.
    """
    weights = read_sample_weight(data.sample_weight, data.matrix)
    if not data.metric.is_norm:
        raise InputError(
            "This metric is not available on Dask, which needs a norm of coordinates. Choose "
            "euclidean, sqeuclidean, manhattan, chebyshev, minkowski, cosine or haversine."
        )
    try:
        client = get_client()
    except ValueError:
        raise RuntimeError(
            "gpuclust.dask needs a cluster. Connect first: distributed.Client(ADDRESS)."
        ) from None
    blocks = DaskBlocks(client, data.matrix, device, work)
    try:
        blocks.load(weights, data.metric, data.weigh)
        yield DaskJob(blocks.backend, None, blocks)
    except BaseException:
        client.cancel(blocks.handles)
        raise
    finally:
        blocks.handles = []


class DaskBlocks(Blocks):
    """See `Blocks`. `device_name` tells what the workers run on, once `load` has returned."""

    def __init__(self, client: Client, X: da.Array, device: str, work: float) -> None:
        threads = [w for w, count in sorted(client.nthreads().items()) for _ in range(count)]
        if not threads:
            raise RuntimeError(
                f"The scheduler {client.scheduler.address} has no workers. Start some, and let "
                "them arrive, for example with client.wait_for_workers(count)."
            )
        size = dask.utils.parse_bytes(dask.config.get("gpuclust.block-size", DEFAULT_BLOCK_SIZE))
        count = min(-(-int(X.nbytes) // (size * len(threads))) * len(threads), len(X))
        self.backend, self.handles = select_backend("cpu", 0), []
        self.bounds = np.arange(count + 1) * len(X) // count
        self._client, self._X, self._choice = client, X, (device, work / len(threads))
        self._homes = [threads[i * len(threads) // count] for i in range(count)]

    def load(self, weights: da.Array | None, metric: Metric, weigh: Weigher) -> None:
        """Bring each block to its worker and check it there."""
        columns = [None] * len(self._homes) if weights is None else self.futures(weights)
        self.handles = [
            self._schedule(i, "block", _Held, chunk, column, int(self.bounds[i]), metric, weigh)
            for i, (chunk, column) in enumerate(zip(self.futures(self._X), columns, strict=True))
        ]
        names, has_weight = zip(*self.map(_describe), strict=True)
        if not any(has_weight):
            raise InputError("Every sample_weight is zero. Give at least one row a weight.")
        self.device_name = ", ".join(sorted(set(names)))

    def aligned(self, array: da.Array) -> da.Array:
        """Return an array that has a row for each row of X, with a chunk for each block."""
        sizes = tuple(np.diff(self.bounds).tolist())
        return array.rechunk((sizes, *array.shape[1:]), method="tasks")

    def futures(self, array: da.Array) -> list[Future]:
        """Start computing the chunks of `aligned`."""
        return self._client.compute(list(self.aligned(array).to_delayed().ravel()))

    def as_array(self, handles: Sequence[Future], dtype: Any) -> da.Array:
        """Wait for a host vector for each block, and return them as one Dask array."""
        self.wait(handles)
        sizes, meta = np.diff(self.bounds).tolist(), np.empty(0, dtype)
        return da.concatenate(
            [da.from_delayed(h, (n,), meta=meta) for h, n in zip(handles, sizes, strict=True)]
        )

    def per_row(
        self, dtype: Any, function: Callable[..., Array], *arguments: Any, stage: str | None = None
    ) -> da.Array:
        return self.like_rows(self.as_array(self.each(_on_host, function, *arguments), dtype))

    def like_rows(self, vector: da.Array) -> da.Array:
        """Return a value for each row of X in X's chunks, and in its kind of array."""
        return like(self._X, vector.rechunk(self._X.chunks[:1], method="tasks"))

    def for_caller(self, give: Callable[[Array], Array]) -> da.Array:
        return self._X

    def submit(self, place: int, function: Callable[..., Any], *arguments: Any) -> Future:
        futures = {i: a for i, a in enumerate(arguments) if isinstance(a, Future)}
        given = [None if i in futures else a for i, a in enumerate(arguments)]
        call = _Call(function, given, list(futures), self._choice)
        return self._schedule(place, function.__name__, call, *futures.values())

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Future]:
        # The arguments pass through the scheduler once, and then from worker to worker.
        call = _Call(function, [None, *arguments], [0], self._choice)
        shared = self._schedule(0, "arguments", call.itself)
        return [
            self._schedule(i, function.__name__, operator.call, shared, block)
            for i, block in enumerate(self.handles)
        ]

    def wait(self, handles: Sequence[Future]) -> None:
        for future in as_completed([h for h in handles if isinstance(h, Future)]):
            if future.status != "finished":
                future.result()
        self._rehome()

    def gather(self, handles: Sequence[Future]) -> list[Any]:
        futures = {i: h for i, h in enumerate(handles) if isinstance(h, Future)}
        values = self._client.gather(futures)
        self._rehome()
        return [values.get(i, handle) for i, handle in enumerate(handles)]

    def _schedule(self, place: int, name: str, task: Callable[..., Any], *arguments: Any) -> Future:
        key, home = f"gpuclust-{name.strip('_')}-{uuid.uuid4().hex}", self._homes[place]
        return self._client.submit(
            task, *arguments, key=key, workers=[home], allow_other_workers=True
        )

    def _rehome(self) -> None:
        """Hand the blocks of a lost worker to a new one. Until one comes, any worker takes them."""
        alive, homes = self._client.nthreads().keys(), set(self._homes)
        heirs = dict(zip(sorted(homes - alive), sorted(alive - homes), strict=False))
        self._homes = [heirs.get(home, home) for home in self._homes]


@dataclass
class DaskJob(BlockJob):
    """See `BlockJob`. Its back end is this process's CPU, and results stay where they are."""

    blocks: DaskBlocks

    @property
    def device_name(self) -> str:
        return self.blocks.device_name

    def run(self, algorithm: Callable[..., T], *arguments: Any, rng: Any = None) -> T:
        return algorithm(self.blocks, *arguments)

    def give(self, array: Array) -> Array:
        return array


class _Held:
    """A block's chunks, and the `Block` that this worker has made of them."""

    def __init__(
        self, chunk: Array, weights: Array | None, start: int, metric: Metric, weigh: Weigher
    ) -> None:
        self._fields = chunk, weights, start, metric, weigh
        self._blocks: dict[Backend, Block] = {}
        self.lock = threading.Lock()

    def open(self, job: Job) -> Block:
        if job.backend not in self._blocks:
            self._blocks = {job.backend: self._read(job)}
        return self._blocks[job.backend]

    def _read(self, job: Job) -> Block:
        chunk, weights, start, metric, weigh = self._fields
        try:
            points = metric.checked(job.backend, read_matrix(chunk))
            if weights is not None and read_array(weights, "sample_weight").any():
                weights = weigh(job.backend, weights, points)
            elif weights is not None:
                weights = job.backend.xp.zeros(len(points), np.float64)
        except RowError as error:
            raise error.shifted(start) from None
        return Block(start, points, weights, {})

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return _Held, self._fields

    def __sizeof__(self) -> int:
        return sizeof(self._fields[:2])


class _Call:
    """A function with its arguments, which Dask does not search for keys or take apart.

    The values of the futures fill the `gaps`. `choice` is the device asked for, and the work.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: list[Any],
        gaps: list[int],
        choice: tuple[str, float],
    ) -> None:
        self._function, self._arguments = function, arguments
        self._gaps, self._choice = gaps, choice

    def itself(self) -> "_Call":
        return self

    def __call__(self, *values: Any) -> Any:
        arguments = list(self._arguments)
        with running(*self._choice) as job, ExitStack() as locks:
            for gap, value in zip(self._gaps, values, strict=True):
                arguments[gap] = value
                if isinstance(value, _Held):
                    locks.enter_context(value.lock)
                    arguments[gap] = value.open(job)
            return self._function(job.backend, *arguments)

    def __sizeof__(self) -> int:
        return sizeof(self._arguments)


def _on_host(backend: Backend, block: Block, function: Callable[..., Array], *more: Any) -> Array:
    return backend.to_host(function(backend, block, *more))


def _describe(backend: Backend, block: Block) -> tuple[str, bool]:
    return backend.name, block.weights is None or bool(block.weights.any())
