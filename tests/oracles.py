"""The reference's answers for a full matrix of distances, in the form that tests want them."""

import math

import numpy as np

from gpuclust.backend.reference import density, distances, search


def reduced_distances(X, Y=None, p=2):
    """Return the float64 sums of |difference|**p, columns left to right (for p=inf, maxima)."""
    return distances.reduced(np.asarray(X), np.asarray(X if Y is None else Y), p)


def neighborhoods(reduced, limit):
    """Return the mask whose row i holds the neighbours of i, itself always among them."""
    return density.neighborhoods(search.matrix_index(reduced), limit).near


def nearest(reduced, k):
    """Return the rows and reduced distances of each query's k nearest, ties to the lowest row."""
    found = search.nearest(search.matrix_index(reduced), reduced, k)
    return found.rows.astype(np.int64), found.reduced


def lowest(near, values):
    """Return each row's lowest non-negative value among its `near` columns, or -1."""
    return density.lowest_within(search.matrix_index(~near), ~near, 0, values)


def link(near, members):
    """Label members by the lowest row of their component, others by their lowest neighbour's."""
    return density.neighborhoods(search.matrix_index(~near), 0).components(members)


def dbscan(reduced, limit, min_samples, weights=None):
    """Return DBSCAN's labels and core mask. Weights are summed exactly, as they are given."""
    near = neighborhoods(reduced, limit)
    weights = np.ones(len(near)) if weights is None else np.asarray(weights, np.float64)
    core = np.array([math.fsum(weights[row]) >= min_samples for row in near])
    return density.number_components(link(near, core)), core
