"""The primitives of `interface`: their definitions in `reference`, tuned in `cpu` and `cuda`.

Nearly every expensive step reduces, for each point, over its distances to other points. A tuned
back end may rule pairs in or out in low precision under a proven bound, but each result is the one
that the float64 distance of `norms` gives. `sparse` adds sparse rows to either tuned back end.
"""
