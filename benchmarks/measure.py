"""Times one contender on one row and checks its answer."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import memory
from benchmarks.datasets import Dataset, load
from benchmarks.labels import disagreement
from benchmarks.rows import OURS, Answer, Contender, Problem, Record, Row
from benchmarks.workspace import Array, Workspace, to_host

REPEATS = 5


def as_input(space: Workspace, contender: Contender, X: Array) -> Array:
    """Return the same memory as the kind of array that the contender takes."""
    if sparse.issparse(X):  # which generators leave on the host
        on_host = space.device == "cpu"
        return X if on_host else import_module("cupyx.scipy.sparse").csr_matrix(X)
    if contender.takes == "torch":
        return import_module("torch").as_tensor(X, device=space.device)
    return np.asarray(X) if space.device == "cpu" else import_module("cupy").asarray(X)


class Bench:
    """Measures on one device. Repeating a call stops once it has taken `budget` seconds in all.

    gpuclust's labels wait for the peers in the folder `scratch`, which outlives this process.
    """

    def __init__(self, space: Workspace, budget: float, scratch: Path) -> None:
        self._space, self._budget, self._scratch = space, budget, scratch
        self._posed: tuple[str, Problem] | None = None

    def measure(self, row: Row, contender: Contender) -> Iterator[Record]:
        """Yield figures as they become known, so that a later failure does not lose them."""
        space, problem = self._space, self._problem(row)
        _import_with_own_allocator(space.device, contender.module)
        X = as_input(space, contender, load(space, row.data))
        call = partial(contender.run, X, **problem.arguments)
        record: Record = {
            "arguments": {k: v for k, v in problem.arguments.items() if np.isscalar(v)}
        }
        space.release()
        with memory.watch(space.device, record):
            first, answer = self._time(call)
        yield record | {"first_seconds": first}

        once = first > self._budget and not contender.compiles
        times = [first] if once else self._repeat(call)
        yield {"seconds": statistics.median(times), "times": times}

        answer = _on_host(contender.finish(X, answer) if contender.finish else answer)
        if answer:
            yield problem.check(answer) | self._compare(row, contender, answer)

        if space.device != "cpu" and min(times) < self._budget:
            call = partial(self._host_to_host, contender, _host_copy(space, row.data), problem)
            yield {"host_seconds": statistics.median(self._repeat(call))}

    def _problem(self, row: Row) -> Problem:
        if self._posed is None or self._posed[0] != row.name:
            self._posed = None
            self._space.release()
            self._posed = row.name, row.pose(self._space, row.data)
        return self._posed[1]

    def _host_to_host(self, contender: Contender, X: np.ndarray, problem: Problem) -> Answer:
        given = as_input(self._space, contender, X) if contender.takes == "torch" else X
        return _on_host(contender.run(given, **problem.arguments))

    def _time(self, call: Callable[[], Answer]) -> tuple[float, Answer]:
        self._space.synchronize()
        start = time.perf_counter()
        answer = call()
        self._space.synchronize()
        return time.perf_counter() - start, answer

    def _repeat(self, call: Callable[[], Answer]) -> list[float]:
        times = [self._time(call)[0]]
        while len(times) < REPEATS and sum(times) < self._budget:
            times.append(self._time(call)[0])
        return times

    def _compare(self, row: Row, contender: Contender, answer: Answer) -> Record:
        if "labels" not in answer:
            return {}
        path = self._scratch / f"{row.name.replace('/', '_')}.npy"
        if contender.name == OURS:
            if len(row.contenders) > 1:
                np.save(path, answer["labels"])
        elif path.exists():
            return {"differs": disagreement(np.load(path), answer["labels"])}
        return {}


def _import_with_own_allocator(device: str, module: str) -> None:
    """Give CuPy the allocator that it would have in a process that imported only this contender.

    Importing cuML replaces CuPy's pool by RMM, which would slow every contender after it.
    """
    if device == "cpu":
        import_module(module)
    else:
        import_module("cupy").cuda.set_allocator(_allocator_after_import(module))


@cache
def _allocator_after_import(module: str) -> Callable[[int], object]:
    cupy = import_module("cupy")
    cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)
    import_module(module)
    return cupy.cuda.get_allocator()


@lru_cache(maxsize=1)
def _host_copy(space: Workspace, data: Dataset) -> Array:
    X = load(space, data)
    return X if sparse.issparse(X) else to_host(X)


def _on_host(answer: Answer) -> Answer:
    return {name: to_host(value) for name, value in answer.items()}
