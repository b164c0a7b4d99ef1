"""DBSCAN, its generalisations, HDBSCAN and OPTICS."""
