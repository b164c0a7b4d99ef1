"""The state of one emulated GPU: its limits, its schedule, and what it has been asked to do."""

import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from tests.emulator.meter import Work

Schedule: TypeAlias = Literal["forward", "reverse"] | int
"""The order of blocks and threads. An integer seeds a random one."""

DEFAULT_MEMORY = 1 << 30
DEFAULT_PATIENCE = 120.0


class Model(NamedTuple):
    """The limits of an architecture. Shared memory is in bytes."""

    capability: int
    shared_per_block: int
    shared_per_multiprocessor: int
    threads_per_multiprocessor: int


MODELS = {
    "sm_75": Model(75, 64 << 10, 64 << 10, 1024),
    "sm_80": Model(80, 163 << 10, 164 << 10, 2048),
    "sm_89": Model(89, 99 << 10, 100 << 10, 1536),
    "sm_90": Model(90, 227 << 10, 228 << 10, 2048),
    "sm_120": Model(120, 99 << 10, 100 << 10, 1536),
}
LATER_MODELS = {
    "sm_103": Model(103, 227 << 10, 228 << 10, 2048),
    "sm_121": Model(121, 99 << 10, 100 << 10, 1536),
}
"""Cards that the emulated NVRTC does not know, like that of CUDA 12.8."""


@dataclass
class Counters:
    """Work done since the last `reset`. `launches` is keyed by entry name, such as "run_Pack".

    `streams` counts launches by the `ptr` of their stream, and `side_bytes` the bytes that were
    copied either way on another stream than the current one. `host_launches` are the calls that
    the host makes to launch a kernel, to record one in a graph, or to replay a whole graph.

    `operations` are CuPy's own, each at least one launch, keyed by name and dtypes: CuPy compiles
    for each key, unless the name is "memset" or "memcpy". `tallies` defines `tiles` and `rechecks`,
    and `longest_chain` is the most rechecks that one thread has made in one launch.

    On a metered card, `work` has the name and the work of each launch and each CuPy operation.
    """

    launches: Counter[str] = field(default_factory=Counter)
    streams: Counter[int] = field(default_factory=Counter)
    host_launches: int = 0
    operations: Counter[tuple[str, ...]] = field(default_factory=Counter)
    memory_queries: int = 0
    tiles: int = 0
    rechecks: int = 0
    longest_chain: int = 0
    side_bytes: int = 0
    synchronizations: int = 0
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    peak_bytes: int = 0
    work: list[tuple[str, Work]] = field(default_factory=list)

    def reset(self) -> None:
        """Start counting again."""
        vars(self).update(vars(Counters()))


@dataclass(eq=False)
class Queue:
    """A stream's state. Launches run at once, but count as unfinished until the host waits."""

    ptr: int = field(default_factory=itertools.count(0x100).__next__)
    launched: int = 0
    finished: int = 0
    waits: int = 0
    copies: list[Callable[[], None]] = field(default_factory=list)
    """Copies given to it while it was not current. They happen only when the host waits."""
    captured: list[Callable[[], None]] | None = None
    """During a capture, the launches recorded in place of running them."""
    broken: bool = False
    """Whether a wait for the whole device has invalidated that capture."""

    def drain(self) -> None:
        """Finish everything."""
        self.finished, self.waits = self.launched, self.waits + 1
        while self.copies:
            self.copies.pop(0)()


class Current(threading.local):
    """Each thread's current card, and on each card its current stream and entered ones."""

    def __init__(self) -> None:
        self.ordinal = 0
        self.captures = False
        self.entered: defaultdict[int, list[Queue]] = defaultdict(list)
        self.queues: dict[int, Queue] = {}


@dataclass(eq=False)
class Card:
    """A test may change `schedule`, `memory` (bytes) and `patience` (CPU seconds a launch)."""

    model: Model
    preempt_stores: bool = False
    metered: bool = False
    schedule: Schedule = "forward"
    memory: int = DEFAULT_MEMORY
    patience: float = DEFAULT_PATIENCE
    used_bytes: int = 0
    counters: Counters = field(default_factory=Counters)
    ordinal: int = 0
    current: Current = field(default_factory=Current)
    """Shared by the cards of one machine, like `siblings`, which lists them all."""
    siblings: list["Card"] = field(default_factory=list, repr=False)
    default_queue: Queue = field(default_factory=lambda: Queue(0))
    capturing: list[Queue] = field(default_factory=list)
    rmm_pool: int | None = None
    """Set when RMM is CuPy's allocator: the bytes that its pool holds, whether used or not."""

    @property
    def queue(self) -> Queue:
        """This thread's current stream."""
        return self.current.queues.get(self.ordinal, self.default_queue)

    def synchronize(self, queue: Queue | None = None) -> None:
        """Let the host wait for a stream, by default the current one."""
        self.refuse_in_capture("a wait")
        self.counters.synchronizations += 1
        (queue or self.queue).drain()

    def refuse_in_capture(self, what: str) -> None:
        """Allow a recording thread only launches. A GPU refuses the rest, or leaves it out."""
        if self.current.captures:
            raise ValueError(f"{what} during a stream capture")

    def require_current(self) -> None:
        """Refuse work on a card that this thread has not chosen."""
        if self.current.ordinal != self.ordinal:
            raise ValueError(
                f"this is on card {self.ordinal}, but {self.current.ordinal} is current"
            )
