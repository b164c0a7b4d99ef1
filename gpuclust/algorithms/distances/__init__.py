"""Sums of distances by cluster, and the validity measures that are made of them."""
