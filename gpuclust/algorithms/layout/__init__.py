"""UMAP: a fuzzy `graph` of neighbours, a `start`, and the `descent`, which `umap` puts together.

A seed gives the same bits on every device. Outside the primitives that holds because floats meet
only in single correctly rounded operations: the sums of an array library are never used.
"""
