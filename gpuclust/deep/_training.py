"""The two phases of deep embedded clustering (Xie, Girshick and Farhadi 2016)."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gpuclust import progress
from gpuclust.deep._network import BLOCK_ROWS, Layers, log_assignments

_REFINEMENT_RATE, _MOMENTUM = 0.01, 0.9
"""The paper's."""


class Refined(NamedTuple):
    """The centres, the number of target distributions used, and whether labels settled."""

    centers: Tensor
    n_iter: int
    converged: bool


class Trainer:
    """Fits layers in place to scaled float32 rows. `log`, if given, receives lines of progress."""

    def __init__(
        self, X: Tensor, batch_size: int, seed: int, log: Callable[[str], None] | None
    ) -> None:
        self._X, self._log = X, log
        self._generator = torch.Generator(X.device).manual_seed(seed)
        self._batches = self._shuffled(min(batch_size, len(X)))

    def pretrain(
        self, encoder: Layers, decoder: Layers, steps: int, rate: float, corruption: float
    ) -> None:
        """Learn to rebuild rows from copies in which a share of the values is set to the mean."""
        parameters = encoder.parameters() + decoder.parameters()
        optimizer = torch.optim.Adam(parameters, rate, fused=True)
        for _, step in progress.slices("pre-training", steps, 1):
            rows = self._X[next(self._batches)]
            kept = torch.empty_like(rows).bernoulli_(1 - corruption, generator=self._generator)
            loss = (decoder(encoder(rows * kept / (1 - corruption))) - rows).square().mean()
            _descend(optimizer, loss)
            if self._log and step % max(steps // 10, 1) == 0:
                self._log(f"Pre-training step {step}, mean squared error {loss.item():.5f}.")

    @torch.no_grad()
    def embed(self, encoder: Layers) -> Tensor:
        """Return the embedding of all rows, with the hidden values of only one block in memory."""
        embedded = torch.cat([encoder(block) for block in self._X.split(BLOCK_ROWS)])
        if not embedded.isfinite().all():
            raise ValueError("Training diverged: the embedding is not finite. Lower learning_rate.")
        return embedded

    def refine(
        self, encoder: Layers, start: Tensor, alpha: float, interval: int, max_iter: int, tol: float
    ) -> Refined:
        """Minimise KL(P || Q), with a new target P every `interval` steps, until labels settle."""
        centers = start.float().clone().requires_grad_()
        optimizer = torch.optim.SGD([*encoder.parameters(), centers], _REFINEMENT_RATE, _MOMENTUM)
        assignments = self._assignments(encoder, centers, alpha)
        n_iter, converged = 0, False
        while n_iter < max_iter and not converged:
            progress.report("refinement", n_iter, max_iter)
            targets, labels = target_distribution(assignments), assignments.argmax(1)
            for _ in range(interval):
                batch = next(self._batches)
                logs = log_assignments(encoder(self._X[batch]), centers, alpha)
                # The cross-entropy: it differs from the divergence by a constant.
                _descend(optimizer, -(targets[batch] * logs).sum(1).mean())
            assignments = self._assignments(encoder, centers, alpha)
            changed = int((assignments.argmax(1) != labels).sum()) / len(labels)
            n_iter, converged = n_iter + 1, changed <= tol
            if self._log:
                self._log(f"Iteration {n_iter}, {changed:.3%} of the labels changed.")
        progress.report("refinement", max_iter, max_iter)
        return Refined(centers.detach(), n_iter, converged)

    @torch.no_grad()
    def _assignments(self, encoder: Layers, centers: Tensor, alpha: float) -> Tensor:
        blocks = self.embed(encoder).split(BLOCK_ROWS)
        return torch.cat([log_assignments(block, centers, alpha).exp() for block in blocks])

    def _shuffled(self, size: int) -> Iterator[Tensor]:
        """Yield the rows of full batches without end, in a new order for each pass."""
        n = len(self._X)
        while True:
            order = torch.randperm(n, generator=self._generator, device=self._X.device)
            yield from order[: n - n % size].split(size)


def target_distribution(assignments: Tensor) -> Tensor:
    """Return P: the squared assignments over the clusters' frequencies, normalised in each row."""
    sharpened = assignments.square() / assignments.sum(0).clamp_min(1e-30)
    return sharpened / sharpened.sum(1, keepdim=True)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
