"""Agglomerative linkages and DIANA. Single linkage is `algorithms.spanning_tree`."""
