"""The search for `outgoing` edges, and the steps of `boruvka` between searches."""

from gpuclust.backend.cpu.spanning_tree.boruvka import (
    connected_components,
    contract,
    group_minima,
    plan_round,
    record_edges,
)
from gpuclust.backend.cpu.spanning_tree.outgoing import outgoing_edges, renew_edges

__all__ = [
    "connected_components",
    "contract",
    "group_minima",
    "outgoing_edges",
    "plan_round",
    "record_edges",
    "renew_edges",
]
