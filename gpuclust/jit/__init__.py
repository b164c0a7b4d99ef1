"""Numba's glue, for the CPU back end and the passes over trees. Nothing else imports Numba.

`compiler` has the decorators, and `threads` the pool on which compiled loops run. `vectors`,
`masks`, `union_find` and `formulas` are building blocks for such loops.
"""
