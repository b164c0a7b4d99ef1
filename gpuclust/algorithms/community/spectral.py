"""The spectral embedding of a graph, on the host, and two ways to round it to labels.

von Luxburg (2007). A tutorial on spectral clustering.
Yu and Shi (2003). Multiclass spectral clustering.
Damle, Minden and Ying (2019). Simple, direct and efficient multi-way spectral clustering.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import signature
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu
from sklearn.exceptions import ConvergenceWarning

from gpuclust.jit.compiler import compiled, reordered
from gpuclust.jit.threads import claim_cores

Matrix: TypeAlias = np.ndarray | sparse.csr_array
Product = Callable[[np.ndarray], np.ndarray]

_FEW_VERTICES = 300
_SHIFT = 1e-7
"""Makes the Laplacian definite. Eigenvalues far below it are hardly told apart."""
_POWER = 8
"""Products for each Lanczos step, whose orthogonalisation costs several of them."""
_FILL_PER_ENTRY = 400
"""One entry in a Lanczos step takes about as long as a factorisation does for this much of its
bandwidth's cube. From graphs of neighbours in 2, 3 and 384 dimensions."""
_FEWEST_RESTARTS = 3
_RESTARTS_WITH_FACTORS = 50
_ROUGH_TOLERANCE = 0.1
_ROTATIONS = 30
_MOST_LENGTH_RATIO = 1e8
_MOST_EXPONENT = 300
"""Of two, in coordinates whose squares k-means can still sum."""
_SEED = {"rng": 0} if "rng" in signature(eigsh).parameters else {}
"""Newer SciPy draws the vector with which ARPACK goes on after a breakdown."""


class Embedding(NamedTuple):
    """A row for each vertex, and the number of connected components that have an edge."""

    rows: np.ndarray
    n_connected: int


def spectral_embedding(
    weights: Matrix, width: int, tol: float, rng: np.random.RandomState
) -> Embedding:
    """Return the `width` lowest eigenvectors of the random-walk Laplacian. Loops do not count.

    Each connected component has one with the eigenvalue 0. Those are written down, the heaviest
    first, because an iteration from one vector can miss copies of an eigenvalue.
    """
    walk, roots = _normalized(weights)
    n, components = len(roots), _components(walk)
    volumes = np.bincount(components, roots * roots)
    n_connected = np.count_nonzero(volumes)
    heaviest = np.argsort(-volumes, kind="stable")[: min(n_connected, width)]
    vectors = (components[:, None] == heaviest) * roots[:, None] / np.sqrt(volumes[heaviest])
    # scikit-learn's draw, so that k-means goes on with the same numbers.
    start = rng.uniform(-1, 1, n)
    if width > n_connected:
        vectors = np.hstack([vectors, _next_vectors(walk, vectors, width, tol, start)])
    rows = vectors / np.where(roots > 0, roots, 1)[:, None]
    # A vertex with hardly any weight lies up to 1e162 out. A power of two changes no label.
    excess = math.frexp(abs(rows).max())[1] - _MOST_EXPONENT
    return Embedding(np.ldexp(rows, -max(excess, 0)), int(n_connected))


def _normalized(weights: Matrix) -> tuple[Matrix, np.ndarray]:
    """Return the identity minus the symmetric normalised Laplacian, and the roots of degrees."""
    if isinstance(weights, np.ndarray):
        walk = weights.copy()
        np.fill_diagonal(walk, 0)
        walk /= walk.max() or 1
    else:
        walk = weights - sparse.diags_array(weights.diagonal())
        walk.data /= walk.max() or 1
    roots = np.sqrt(walk.sum(axis=1))
    scales = 1 / np.where(roots > 0, roots, 1)
    if isinstance(walk, np.ndarray):
        walk *= scales
        walk *= scales[:, None]
    else:
        walk.data = walk.data * scales[walk.indices] * scales.repeat(np.diff(walk.indptr))
    return walk, roots


def _components(walk: Matrix) -> np.ndarray:
    """Label the connected components. SciPy would copy a dense matrix and drop its small edges."""
    if not isinstance(walk, np.ndarray):
        return connected_components(walk, directed=False)[1]
    labels = np.full(len(walk), -1)
    for first in range(len(walk)):
        waiting = [first] if labels[first] < 0 else []
        labels[waiting] = first
        while waiting:
            reached = np.flatnonzero((walk[waiting.pop()] > 0) & (labels < 0))
            labels[reached] = first
            waiting += reached.tolist()
    return labels


def _next_vectors(
    walk: Matrix, known: np.ndarray, width: int, tol: float, start: np.ndarray
) -> np.ndarray:
    """Return the eigenvectors of `walk` that follow the `known`, by descending eigenvalue.

    A graph from many dimensions has wide gaps between its eigenvalues, which suits plain Lanczos,
    and factors that would fill all memory. A flat one has narrow gaps and sparse factors. So plain
    Lanczos gets about the time that factorising would take, and gives way if that is too little.
    """
    n, count = len(start), width - known.shape[1]
    if n <= max(_FEW_VERTICES, 5 * width):
        whole = (walk if isinstance(walk, np.ndarray) else walk.toarray()) - 3 * known @ known.T
        return linalg.eigh(whole, driver="evd")[1][:, : -count - 1 : -1]
    walk, order = _banded(walk)
    known, start = known.T.take(order, axis=1), start[order]

    def largest(product: Product, restarts: int | None, tol: float) -> np.ndarray:
        def apart(x: np.ndarray) -> np.ndarray:
            return x - np.dot(known @ x, known)  # `@` takes no BLAS for a single row

        operator = LinearOperator((n, n), lambda x: apart(product(apart(x))), dtype=np.float64)
        with claim_cores():  # BLAS's threads cost more than they gain on single vectors
            found = eigsh(operator, count, which="LA", v0=start, tol=tol, maxiter=restarts, **_SEED)
        return found[1][order.argsort(), ::-1]

    if (restarts := _restarts_before_factorizing(walk, count)) >= _FEWEST_RESTARTS:
        with suppress(ArpackNoConvergence):
            return largest(partial(_lazy_steps, walk), restarts, tol)
    solve = _solver(walk)
    with suppress(ArpackNoConvergence):
        return largest(solve, _RESTARTS_WITH_FACTORS, tol)
    warnings.warn(
        "The graph's lowest eigenvalues are too close to tell apart, as when it all but falls to "
        "pieces, so some clusters are arbitrary. Scale X, lower gamma, or pass "
        "affinity='nearest_neighbors'.",
        ConvergenceWarning,
        stacklevel=4,
    )
    return largest(solve, None, _ROUGH_TOLERANCE)


def _banded(walk: Matrix) -> tuple[Matrix, np.ndarray]:
    """Renumber a sparse graph so that neighbours lie together in memory, and return the order."""
    if isinstance(walk, np.ndarray):
        return walk, np.arange(len(walk))
    order = reverse_cuthill_mckee(walk, symmetric_mode=True)
    return walk[order][:, order], order


def _restarts_before_factorizing(walk: Matrix, count: int) -> int:
    if isinstance(walk, np.ndarray) or walk.nnz == 0:
        return 0
    edges, steps = walk.tocoo(), max(count, 20 - count)
    bandwidth = int((edges.row - edges.col).max())
    return min(bandwidth**3 // (_FILL_PER_ENTRY * walk.nnz * steps), 10 * walk.shape[0])


def _lazy_steps(walk: sparse.csr_array, x: np.ndarray) -> np.ndarray:
    """Apply a power of (I + walk) / 2, whose eigenvalues lie in [0, 1] in the same order."""
    for _ in range(_POWER):
        x = (x + walk @ x) * 0.5
    return x


def _solver(walk: Matrix) -> Product:
    """Return the product with the inverse of the shifted Laplacian. A dense `walk` is used up."""
    if isinstance(walk, np.ndarray):
        np.negative(walk, out=walk)
        np.fill_diagonal(walk, 1 + _SHIFT)
        upper = linalg.cho_factor(walk.T, overwrite_a=True, check_finite=False)[0]
        # cho_solve takes the routines for many vectors, which first rearrange the matrix.
        return lambda x: linalg.blas.dtrsv(upper, linalg.blas.dtrsv(upper, x, trans=1))
    shifted = (sparse.eye_array(walk.shape[0]) * (1 + _SHIFT) - walk).tocsc()
    options = {"SymmetricMode": True}
    factors = splu(shifted, "MMD_AT_PLUS_A", 0, relax=1, panel_size=8, options=options)
    # With pivots on the diagonal, U is D L'. SuperLU's own solves would read both factors.
    lower, pivots, places = factors.L, factors.U.diagonal(), factors.perm_c.copy()
    lower.setdiag(0)
    order, starts, rows = places.argsort(), lower.indptr, lower.indices.view(np.uint32)

    def solve(x: np.ndarray) -> np.ndarray:
        _substitute(starts, rows, lower.data, pivots, x := x[order])
        return x[places]

    return solve


@compiled
def _substitute(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, pivots: np.ndarray, x: np.ndarray
) -> None:
    """Divide `x` by L D L', given the columns of L without its unit diagonal."""
    for j in range(len(x)):
        known = x[j]
        for entry in range(np.uint32(starts[j]), np.uint32(starts[j + 1])):
            x[rows[entry]] -= values[entry] * known
    for j in range(len(x) - 1, -1, -1):
        x[j] = x[j] / pivots[j] - _dot(values[starts[j] : starts[j + 1]], rows[starts[j] :], x)


@reordered
def _dot(values: np.ndarray, rows: np.ndarray, x: np.ndarray) -> float:
    """Go backwards, like the columns, so that the processor can prefetch one stream."""
    total = 0.0
    for entry in range(len(values) - 1, -1, -1):
        total += values[np.uint64(entry)] * x[rows[np.uint64(entry)]]
    return total


def labels_by_pivots(rows: np.ndarray) -> np.ndarray:
    """Turn the axes towards the rows that a pivoted QR picks, and give each row its longest."""
    # Rounding errors of a far longer row would be picked in place of the other directions.
    if (lengths := np.linalg.norm(rows, axis=1, keepdims=True)).any():
        longest = _MOST_LENGTH_RATIO * np.median(lengths[lengths > 0])
        rows = rows / np.maximum(lengths / longest, 1)
    pivots = linalg.qr(rows.T, mode="r", pivoting=True)[1][: rows.shape[1]]
    return np.abs(rows @ linalg.polar(rows[pivots].T)[0]).argmax(axis=1)


def labels_by_rotation(rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Give each row's direction its nearest axis, turn the axes to fit, and repeat."""
    (n, width), directions = rows.shape, _unit_rows(_unit_rows(rows.T).T)
    axes, overlap = [directions[rng.randint(n)]], np.where(directions.any(axis=1), 0.0, np.inf)
    while len(axes) < width:
        overlap += np.abs(directions @ axes[-1])
        axes.append(directions[overlap.argmin()])
    labels = (directions @ np.transpose(axes)).argmax(axis=1)
    for _ in range(_ROTATIONS):
        members = sparse.csr_array((np.ones(n), (labels, np.arange(n))), (width, n))
        before, labels = labels, (directions @ linalg.polar(members @ directions)[0].T).argmax(1)
        if np.array_equal(before, labels):
            break
    return labels


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)
