"""Clusters of a weighted graph: the Leiden method, labels for new rows, and spectral clustering."""
