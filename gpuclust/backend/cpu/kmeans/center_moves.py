"""Hamerly's bounds, which tell from the moves of the centres which rows keep their label."""

import math

import numpy as np

from gpuclust.jit.compiler import compiled, inlined
from gpuclust.jit.formulas import squared_distance


def moves_and_losses(
    former: np.ndarray | None, centers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bound how far each centre moved, and what that cost the leads of its rows.

    A row's lead is how much nearer, at least, it is to its centre than to any other. While that is
    positive the row needs no search (Hamerly 2010). Without `former` centres, all is lost.
    """
    moves, losses = np.full((2, len(centers)), np.inf)
    if former is not None:
        _measure(former, centers, moves, losses)
    return moves, losses


@compiled
def _measure(
    former: np.ndarray, centers: np.ndarray, moves: np.ndarray, losses: np.ndarray
) -> None:
    longest = second = 0.0
    for j in range(len(moves)):
        moves[j] = math.sqrt(squared_distance(former, j, centers, j)) * (1 + 1e-6) + 1e-150
        longest, second = max(longest, moves[j]), max(second, min(longest, moves[j]))
    for j in range(len(moves)):
        losses[j] = moves[j] + (second if moves[j] == longest else longest)


@inlined
def lead_of(own: float, runner_up: float) -> float:
    """Return a lead from squared distances, with margins for rounding, underflow and overflow."""
    return math.sqrt(min(runner_up, 1e300)) * (1 - 1e-12) - 1e-150 - math.sqrt(own)


@inlined
def loses_lead(leads: np.ndarray, row: int, loss: float) -> bool:
    """Shorten a row's lead, and tell whether it needs a search."""
    lead = leads[row] = leads[row] * (1 - 1e-15) - loss
    return not lead > 0
