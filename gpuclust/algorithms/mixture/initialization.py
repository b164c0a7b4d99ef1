"""First parameters for EM. In this process, each way draws random numbers as scikit-learn does."""

from functools import partial

import numpy as np

from gpuclust.algorithms.blocks import Block, Blocks, LocalBlocks
from gpuclust.algorithms.kmeans import scalable_seeding
from gpuclust.algorithms.kmeans.fitting import Init, lloyd_for
from gpuclust.algorithms.kmeans.lloyd import check_magnitude, labels_of
from gpuclust.algorithms.mixture import em
from gpuclust.algorithms.mixture.moments import MixtureRows, Responsibilities
from gpuclust.backend.interface import Array, Backend

METHODS = ("kmeans", "k-means++", "random", "random_from_data")


def initial_mixture(
    rows: MixtureRows, method: str, k: int, kind: str, reg_covar: float, rng: np.random.RandomState
) -> em.Mixture:
    """Return a mixture of `k` components by one of `METHODS`."""
    blocks, to_host = rows.blocks, rows.blocks.backend.to_host
    if method in ("k-means++", "random_from_data"):
        # Each component has one row, whose share of all rows is its weight.
        means = to_host(_seeds(blocks, method, k, rng))
        weights, shape = np.full(k, 1 / blocks.n_rows), em.covariance_shape(kind, *means.shape)
        return em.with_covariances(kind, weights, means, np.zeros(shape), reg_covar)
    if method == "kmeans":
        seeds = _seeds(blocks, method, k, rng)
        found = lloyd_for(blocks, max_iter=300, tol=1e-4).run(seeds)
        near = to_host(found.centers)
        given: Responsibilities = partial(_one_hot, found.labels, k)
    else:
        near, given = _random_responsibilities(blocks, k, rng)
    anchors = near if kind in em.MATRIX_KINDS else near.mean(axis=0)
    estimates = em.estimate(partial(rows.moments_under, given, k), kind, anchors, near, reg_covar)
    return em.maximize(kind, estimates, reg_covar)


def _seeds(blocks: Blocks, method: str, k: int, rng: np.random.RandomState) -> Array:
    if method != "random_from_data":
        check_magnitude("X", max(blocks.map(_largest_value, method == "kmeans")))
        return Init("sequential-k-means++", k, rng, refine=method == "kmeans").centers(blocks)
    if isinstance(blocks, LocalBlocks) and blocks.weights is None:
        return blocks.points_at(rng.choice(blocks.n_rows, k, replace=False))
    return Init("random", k, rng).centers(blocks)


def _largest_value(backend: Backend, block: Block, variance: bool) -> float:
    """Return the largest magnitude. `variance` has the same pass cache that for k-means."""
    return block.spread(backend, variance).largest


def _one_hot(labels: Array, k: int, backend: Backend, block: Block, start: int, stop: int) -> Array:
    own = labels_of(backend, block, labels)[start:stop, None]
    return (own == backend.xp.arange(k)).astype(np.float64)


def _random_responsibilities(
    blocks: Blocks, k: int, rng: np.random.RandomState
) -> tuple[np.ndarray, Responsibilities]:
    """Return a row for each component to be measured from, and the responsibilities."""
    if not isinstance(blocks, LocalBlocks):
        near = scalable_seeding.random_rows(blocks, 1, rng).repeat(k, axis=0)
        return near, partial(_drawn_by_row, scalable_seeding.draw_seed(rng), k)
    state = rng.get_state()

    def drawn_in_turn(backend: Backend, block: Block, start: int, stop: int) -> Array:
        if block.start + start == 0:
            rng.set_state(state)  # a repeated pass needs the same numbers
        return _normalized(backend, rng.uniform(size=(stop - start, k)))

    return blocks.backend.to_host(blocks.points_at(np.zeros(k, np.intp))), drawn_in_turn


def _drawn_by_row(
    seed: int, k: int, backend: Backend, block: Block, start: int, stop: int
) -> Array:
    shares = scalable_seeding.uniforms(seed, (block.start + start) * k, (block.start + stop) * k)
    return _normalized(backend, shares.reshape(-1, k))


def _normalized(backend: Backend, shares: np.ndarray) -> Array:
    return backend.asarray(shares / shares.sum(axis=1, keepdims=True))
