"""Sparse points, below the primitives, so that algorithms take them without knowing.

`rows.SparseRows` stands where a matrix of points would. Each family's module here has the
primitives on such points, written once over the few `loops` that each tuned back end provides.
`backend` sends each call to them or to the dense ones.

A distance between sparse rows is the one of `gpuclust.backend.norms`: columns where both are zero
add nothing, so merging two rows gives the bits that their dense forms would. Merging every pair
would be slow, so a search sums only over shared columns, through an inverted index, and merges
the pairs that this estimate cannot decide.
"""
