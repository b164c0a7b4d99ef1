"""A priority queue over numbered slots, as a tournament tree.

Nodes are numbered as in a heap, and the leaf of slot s is node `len(keys) + s`.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.jit.compiler import inlined


class Tournament(NamedTuple):
    """Each slot's key, infinite if it is empty, and the slot with the least key below each node."""

    keys: np.ndarray
    winners: np.ndarray


def empty_tournament(n_slots: int) -> Tournament:
    """Return a queue of at least one slot."""
    # Any slot below an inner node will do for its winner, as long as all are empty.
    leaves = np.arange(n_slots, dtype=np.int32)
    winners = np.concatenate([leaves, leaves])
    stop = n_slots
    while stop > 1:
        start = (stop + 1) // 2
        winners[start:stop], stop = winners[2 * start : 2 * stop : 2], start
    return Tournament(np.full(n_slots, np.inf), winners)


@inlined
def first_slot(queue: Tournament) -> int:
    """Return the slot with the least key, and the lowest on a tie between finite keys."""
    return queue.winners[1]


@inlined
def set_key(queue: Tournament, slot: int, key: float) -> None:
    """Fill a slot, or empty it with an infinite key."""
    if queue.keys[slot] == key:
        return
    queue.keys[slot] = key
    node = (len(queue.keys) + slot) // 2
    while node:
        left, right = queue.winners[2 * node], queue.winners[2 * node + 1]
        is_left = (queue.keys[left], left) < (queue.keys[right], right)
        queue.winners[node] = left if is_left else right
        node //= 2
