"""Puts an emulated card in the place of the GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest import mock

from gpuclust.backend.cuda import discovery
from tests.emulator import toolchain
from tests.emulator.card import (
    DEFAULT_MEMORY,
    DEFAULT_PATIENCE,
    LATER_MODELS,
    MODELS,
    Card,
    Current,
    Schedule,
)
from tests.emulator.module import stand_in


class Emulator:
    """Cards, the first one's counters, and the stand-in for CuPy that reaches them."""

    def __init__(self, model: str, preempt_stores: bool, metered: bool, count: int) -> None:
        self.cards: list[Card] = []
        shared: dict[str, Any] = {"current": Current(), "siblings": self.cards}
        limits = (MODELS | LATER_MODELS)[model]
        self.cards += [
            Card(limits, preempt_stores, metered, ordinal=i, **shared) for i in range(count)
        ]
        self.card = self.cards[0]
        self.counters = self.card.counters
        self.cupy: Any = stand_in(self.cards)

    @property
    def backend(self) -> Any:
        """The product's CUDA back end on this card, which must be the installed one."""
        if discovery.import_cupy() is not self.cupy:
            raise RuntimeError("another card is installed")
        return discovery.open_backend(0)


_shared_emulator = cache(Emulator)


@contextmanager
def emulate(
    model: str = "sm_89",
    schedule: Schedule = "forward",
    *,
    memory: int = DEFAULT_MEMORY,
    patience: float = DEFAULT_PATIENCE,
    preempt_stores: bool = False,
    metered: bool = False,
    fresh: bool = False,
    cards: int = 1,
    rmm_pool: int | None = None,
) -> Iterator[Emulator]:
    """Make `device="cuda"` run on an emulated card, with its counters at zero.

    `memory` is the number of free bytes, and `patience` the CPU seconds that a launch may take.
    `preempt_stores` changes thread before plain stores too, which is slow but shows lost updates.
    `metered` counts operations and bytes in `counters.work`, which is slow too and needs x86-64.
    `rmm_pool` makes RMM the allocator, as `import cuml` does, with a pool of this many bytes.
    A card, and so its back end, is reused unless `fresh` is set: set it to see first use, or before
    damaging either. Further `cards` keep the default settings.
    """
    emulator = (Emulator if fresh else _shared_emulator)(model, preempt_stores, metered, cards)
    card = emulator.card
    settings = {"schedule": schedule, "memory": card.used_bytes + memory, "patience": patience}
    for each in emulator.cards:
        each.counters.reset()
    with (
        mock.patch.multiple(card, rmm_pool=rmm_pool, **settings),
        mock.patch.object(discovery, "import_cupy", lambda: emulator.cupy),
        _environment("GPUCLUST_CACHE_DIR", str(toolchain.cache_directory())),
    ):
        yield emulator


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    """Set one variable. `mock.patch.dict` would also undo the changes of others."""
    previous = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if previous is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = previous
