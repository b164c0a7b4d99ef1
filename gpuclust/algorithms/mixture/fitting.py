"""A Gaussian mixture's fit on any blocks: EM from each start, and the most likely result."""

import math
import time
from functools import reduce
from typing import Any, NamedTuple

from gpuclust.algorithms.blocks import Blocks
from gpuclust.algorithms.mixture.em import EM, Fit, Mixture
from gpuclust.algorithms.mixture.initialization import initial_mixture
from gpuclust.algorithms.mixture.moments import MixtureRows

_BOUND_ROUNDING = 1e-11


class Settings(NamedTuple):
    """The parameters of `GaussianMixture`, under their own names."""

    n_components: int
    covariance_type: str
    reg_covar: float
    tol: float
    max_iter: int
    n_init: int
    init_params: str
    verbose: int
    verbose_interval: int


def fit_mixture(blocks: Blocks, settings: Settings, given: dict[str, Any], rng: Any) -> Fit:
    """Return the most likely of `n_init` runs. `given` replaces fields of each start."""
    rows, (k, kind, reg_covar, *_) = MixtureRows(blocks), settings

    def start() -> Mixture:
        if len(given) == len(Mixture._fields):
            return Mixture(**given)
        drawn = initial_mixture(rows, settings.init_params, k, kind, reg_covar, rng)
        return drawn._replace(**given)

    runs = (_run(rows, settings, i, start(), -math.inf) for i in range(settings.n_init))
    return reduce(_likelier, runs)


def resume_mixture(blocks: Blocks, settings: Settings, former: Mixture, bound: float) -> Fit:
    """Continue from a `former` result, whose mean log-likelihood was last known as `bound`."""
    return _run(MixtureRows(blocks), settings, 0, former, bound)


def _run(rows: MixtureRows, settings: Settings, number: int, start: Mixture, bound: float) -> Fit:
    began = last = time.perf_counter()

    def say(line: str, details: str = "") -> None:
        if settings.verbose:
            print(f"{line}\t{details}" if details and settings.verbose > 1 else line)

    def observe(iteration: int, change: float) -> None:
        nonlocal last
        if iteration % settings.verbose_interval == 0:
            now = time.perf_counter()
            lapse, last = now - last, now
            say(f"  Iteration {iteration}", f"{lapse:.5f} s, change {change:.5f}")

    say(f"Initialization {number}")
    em = EM(rows.source(), settings.reg_covar)
    fit = em.run(start, settings.max_iter, settings.tol, bound, observe)
    say(
        f"Initialization {'converged' if fit.converged else 'did not converge'}.",
        f"{time.perf_counter() - began:.5f} s, lower bound {[bound, *fit.bounds][-1]:.5f}",
    )
    return fit


def _likelier(first: Fit, second: Fit) -> Fit:
    """Keep the first unless the second leads by more than rounding: starts often tie."""
    if not first.bounds:
        return first
    lead = second.bounds[-1] - first.bounds[-1]
    return second if lead > _BOUND_ROUNDING * (1 + abs(first.bounds[-1])) else first
