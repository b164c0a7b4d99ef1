"""The search for `outgoing` edges, and the steps of `boruvka` between searches."""

# ruff: noqa: F401
from gpuclust.backend.cuda.spanning_tree.boruvka import (
    connected_components,
    contract,
    group_minima,
    plan_round,
    record_edges,
)
from gpuclust.backend.cuda.spanning_tree.outgoing import outgoing_edges, renew_edges
