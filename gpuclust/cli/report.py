"""The result of `gpuclust cluster` as one JSON object."""

from typing import Any, NamedTuple

from gpuclust.cli import lib
from gpuclust.cli.estimators import Parameters, flag_values
from gpuclust.cli.summary import agreement


class Outcome(NamedTuple):
    """A finished run. `labels` and `truth` are for each row of the table."""

    prepared: "lib.Prepared"
    parameters: Parameters
    estimator: Any
    seconds: float
    labels: "lib.ndarray"
    truth: "lib.ndarray | None"
    description: "lib.Description | None"


def as_json(outcome: Outcome, fields: list[tuple[str, str]]) -> dict[str, Any]:
    """Return plain data, with the `fields` of the summary for what only they say."""
    import numpy as np

    prepared, typed, estimator, seconds, labels, truth, description = outcome
    distinct, sizes = np.unique(labels[labels >= 0], return_counts=True)
    skipped = int(np.count_nonzero(labels == lib.MISSING))
    found = {
        "rows": len(labels),
        "columns": prepared.used,
        "not_used": dict(prepared.left_out),
        "scale": prepared.scale,
        "algorithm": typed.algorithm,
        "parameters": flag_values(typed.algorithm, estimator, typed),
        "n_clusters": len(sizes),
        "sizes": dict(zip(distinct.tolist(), sizes.tolist(), strict=True)),
        "noise": len(labels) - int(sizes.sum()) - skipped,
        "skipped": skipped,
        "reliable": getattr(estimator, "reliable_", None),
        "scores": None if truth is None else agreement(truth, labels),
        "device": estimator.device_,
        "seconds": seconds,
        "profile": None if description is None else description.table(),
        "notes": [text for name, text in fields if name == "note"],
        "summary": {name: text for name, text in fields if name != "note"},
    }
    return lib.plain_data(found)
