"""What a study found."""

import csv
import io
import math
import textwrap
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gpuclust.files.places import in_space
from gpuclust.files.preparation import Prepared
from gpuclust.profiles import Description, Profiler
from gpuclust.text import Points, Representation
from gpuclust.tuning import EpsSuggestion, KChoice

HEADINGS = {
    "representation": "Representation",
    "method": "Method",
    "parameters": "Parameters",
    "n_clusters": "Clusters",
    "noise_share": "Noise",
    "silhouette": "Silhouette",
    "v_measure": "V-measure",
    "adjusted_rand": "Adjusted Rand",
    "purity": "Purity",
    "seconds": "Seconds",
}
EXTERNAL = ("v_measure", "adjusted_rand", "purity")
_DOMINANT = 0.9


class Judgement(NamedTuple):
    """What `AutoCluster` says of its own clusters."""

    reliable: bool
    diagnosis: str
    """Its `explanation_`, whether they are reliable or not."""


class Run(NamedTuple):
    """One method on one view. A score is NaN where it is undefined."""

    representation: str
    method: str
    parameters: str
    n_clusters: int
    noise_share: float
    silhouette: float
    v_measure: float
    adjusted_rand: float
    purity: float
    seconds: float
    merit: float
    """The score that ranks runs when there are no known classes: see `_methods.merit`."""
    labels: np.ndarray
    """One for each row of the input, with -1 for noise and for empty texts."""
    advice: EpsSuggestion | KChoice | Judgement | None
    estimator: Any = None
    """Unfitted, with the parameters that give these labels, before any noise is assigned."""

    @property
    def is_degenerate(self) -> bool:
        """Whether there is at most one cluster, or nine rows in ten share a label or are noise."""
        largest = int(np.bincount(self.labels + 1).max())
        return self.n_clusters < 2 or largest >= _DOMINANT * len(self.labels)


@dataclass(eq=False, repr=False)
class View:
    """One representation of the rows, the seconds that it took to make, and the runs on it."""

    name: str
    embedding: str
    """The name of the view that this one was reduced from, or else its own."""
    points: Points
    metric: str
    seconds: float
    anisotropy: float = math.nan
    runs: list[Run] = field(default_factory=list)
    steps: Representation | None = None
    """What embedded, centred and reduced the rows, if anything did. It is fitted."""


@dataclass(eq=False, repr=False)
class Findings:
    """The runs of a study and the verdict on them: all that the report is made from."""

    views: list[View]
    best: list[Run]
    """The run that best matches the truth or, without one, each embedding's by merit. Empty if all
    runs are degenerate."""
    verdict: list[str]
    """Paragraphs in plain words."""
    notes: list[str]
    truth: np.ndarray | None
    texts: list[str] | None
    columns: list[str] | None
    random_state: int
    device: str
    source: Prepared
    """The rows as the study took them, and their columns in the user's own units."""

    @property
    def runs(self) -> list[Run]:
        """The runs of all views."""
        return [run for view in self.views for run in view.runs]

    def is_best(self, run: Run) -> bool:
        """Tell whether `run` is among the `best`."""
        return any(run is best for best in self.best)

    def view_of(self, run: Run) -> View:
        """Return the view on which `run` was made."""
        return next(view for view in self.views if any(run is own for own in view.runs))

    def describe(self, run: Run) -> Description:
        """Return the profiles of a run's clusters, as `gpuclust.describe` does."""
        view = self.view_of(run)
        kept = self.source.spread(np.where(view.points.kept, 0, -1)) == 0
        points = None if view.metric == "haversine" else view.points.X
        return self._profiler.describe(self.source.spread(run.labels), points, kept)

    def refit(self, run: Run) -> tuple[Any, Prepared]:
        """Return a run's estimator, fitted, and its points with the preparation of new rows."""
        view, preparation = self.view_of(run), self.source.preparation
        X, estimator = view.points.X, clone(run.estimator)
        if view.metric == "haversine" and estimator.metric != "haversine":
            X, preparation = in_space(X), replace(preparation, cartesian=True)
        preparation = replace(preparation, representation=view.steps)
        prepared = self.source._replace(X=X, preparation=preparation, points=view.points)
        return estimator.fit(X), prepared

    @cached_property
    def _profiler(self) -> Profiler:
        return Profiler.of(self.source, self.texts)

    def table(self) -> list[dict[str, Any]]:
        """Return a dict for each run, as `pandas.DataFrame` takes them."""
        names = [name for name in HEADINGS if self.truth is not None or name not in EXTERNAL]
        return [{name: getattr(run, name) for name in names} for run in self.runs]

    def cells(self) -> list[list[str]]:
        """Return the table as it is shown: the headings, then rounded values."""
        rows = self.table()
        shown = ([_shown(name, value) for name, value in row.items()] for row in rows)
        return [[HEADINGS[name] for name in rows[0]], *shown]

    def to_csv(self) -> str:
        """Return the table, unrounded. An undefined score is an empty cell."""
        rows, text = self.table(), io.StringIO()
        writer = csv.writer(text)
        writer.writerow(rows[0])
        writer.writerows([None if _is_nan(v) else v for v in row.values()] for row in rows)
        return text.getvalue()

    def __repr__(self) -> str:
        cells = self.cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        pads = [str.ljust] * 3 + [str.rjust] * (len(widths) - 3)
        table = "\n".join(
            "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
            for row in cells
        )
        return "\n\n".join([*(textwrap.fill(text, 96) for text in self.verdict), table])


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _shown(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    style = {"noise_share": ".1%", "seconds": ".1f"}.get(name, "z.3f")
    return "-" if _is_nan(value) else format(value, style)
