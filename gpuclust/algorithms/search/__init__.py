"""Nearest neighbours, pairs within a radius, and the neighbour graph."""
