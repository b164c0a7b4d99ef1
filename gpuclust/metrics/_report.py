"""The result of `evaluate`, as an object, as plain data and as a table."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpuclust.metrics._labels import NOISE_POLICIES


class Score(NamedTuple):
    """One row of an `Evaluation`."""

    value: float
    """NaN if undefined."""
    chance: float
    """The value for the same labels shuffled among the rows; NaN without a baseline."""
    better: str
    """Either "higher" or "lower"."""
    kind: str
    """Either "internal" or "external"."""
    reason: str | None
    """Why the value is undefined."""


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Scores by name, and what is needed to read them. `evaluation[name]` is a score's value.

    The shares are of all rows, and `n_clusters` does not count noise, whatever the policy.
    `sampled` gives the size of the sample behind each score that is an estimate.
    """

    scores: dict[str, Score]
    n_samples: int
    n_clusters: int
    noise_policy: str
    noise_share: float
    largest_cluster_share: float
    metric: str
    device: str
    notes: list[str]
    sampled: dict[str, int] = field(default_factory=dict)

    def __getitem__(self, name: str) -> float:
        return self.scores[name].value

    def __contains__(self, name: object) -> bool:
        return name in self.scores

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as data that JSON can hold, so with None in place of NaN."""
        return vars(self) | {"scores": plain_data(self.scores)}

    def __repr__(self) -> str:
        lines = [
            f"rows:      {self.n_samples}",
            f"clusters:  {self.n_clusters} (largest: {self.largest_cluster_share:.1%} of rows)",
            f"noise:     {self.noise_share:.1%} (policy {self.noise_policy}: "
            f"{NOISE_POLICIES[self.noise_policy]})",
            f"metric:    {self.metric}",
            f"device:    {self.device}",
        ]
        for kind in ("internal", "external"):
            rows = [
                _row(name, score, self.sampled.get(name))
                for name, score in self.scores.items()
                if score.kind == kind
            ]
            if rows:
                lines += ["", f"{kind:<24}{'value':>12}{'chance':>12}  better", *rows]
        if self.notes:
            lines.append("")
        lines += [
            textwrap.fill(f"note:      {n}", 96, subsequent_indent=" " * 11) for n in self.notes
        ]
        return "\n".join(lines)


def plain_data(value: Any) -> Any:
    """Return data that JSON can hold: dicts without their arrays, and None in place of NaN."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {k: plain_data(item) for k, item in value.items() if not getattr(item, "ndim", 0)}
    if isinstance(value, list):
        return [plain_data(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _row(name: str, score: Score, sample_size: int | None) -> str:
    value, chance = (
        "" if math.isnan(x) else f"{x:.4f}" if x == 0 or 1e-4 <= abs(x) < 1e5 else f"{x:.2e}"
        for x in (score.value, score.chance)
    )
    remark = f"from a sample of {sample_size:,}" if sample_size else score.reason
    reason = f"  ({remark})" if remark else ""
    return f"{name:<24}{value or 'NaN':>12}{chance:>12}  {score.better}{reason}"
