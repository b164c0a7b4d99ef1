"""Dense networks as plain tensors, so that making one never touches PyTorch's global generator."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

BLOCK_ROWS = 8192


class Layers(NamedTuple):
    """Affine maps with a rectifier between each two. A matrix has a row for each input."""

    matrices: list[Tensor]
    biases: list[Tensor]

    def __call__(self, rows: Tensor) -> Tensor:
        for depth, (matrix, bias) in enumerate(zip(self.matrices, self.biases, strict=True)):
            rows = torch.addmm(bias, rows.relu() if depth else rows, matrix)
        return rows

    def parameters(self) -> list[Tensor]:
        return [*self.matrices, *self.biases]


class Scaling(NamedTuple):
    """The float64 column means, and the one divisor that makes the mean square 1."""

    mean: Tensor
    scale: float

    def blocks(self, X: Tensor) -> Iterator[Tensor]:
        """Yield the scaled rows in float64, so that a large offset costs no digits."""
        return ((block - self.mean) / self.scale for block in X.split(BLOCK_ROWS))


def random_layers(
    widths: Sequence[int], rng: np.random.RandomState, device: torch.device
) -> Layers:
    """Return trainable float32 layers with Glorot and Bengio's (2010) uniform start."""

    def trainable(values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=device, requires_grad=True)

    shapes = list(pairwise(widths))
    return Layers(
        [trainable(rng.uniform(-1, 1, shape) * math.sqrt(6 / sum(shape))) for shape in shapes],
        [trainable(np.zeros(shape[1])) for shape in shapes],
    )


def fit_scaling(X: Tensor) -> Scaling:
    """Measure the rows. Columns keep their relative scales, as distances do."""
    mean = torch.stack([block.double().sum(0) for block in X.split(BLOCK_ROWS)]).sum(0) / len(X)
    squares = sum(float(block.square().sum()) for block in Scaling(mean, 1.0).blocks(X))
    if not math.isfinite(squares):
        raise ValueError("Squares of X overflow float64. Divide X by a constant.")
    return Scaling(mean, math.sqrt(squares / X.numel()) or 1.0)


def log_assignments(embedded: Tensor, centers: Tensor, alpha: float) -> Tensor:
    """Return log q: Student's t kernel with `alpha` degrees of freedom, normalised in each row."""
    squared = (embedded[:, None] - centers).square().sum(2)
    return (torch.log1p(squared / alpha) * (-(alpha + 1) / 2)).log_softmax(1)
