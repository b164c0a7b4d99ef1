"""What `gpuclust dedup` tells of the dropped rows: counts, example pairs and the report."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust import nearest_neighbors, pairwise_distances, progress
from gpuclust.cli.summary import print_field
from gpuclust.files import database, writers
from gpuclust.files.atomic import as_private_as, atomically
from gpuclust.files.preparation import Prepared
from gpuclust.files.table import Table
from gpuclust.files.units import EARTH_RADIUS_KM
from gpuclust.text._anisotropy import anisotropy
from gpuclust.text._embedder import has_direction

_EXAMPLES, _CANDIDATES, _QUOTED_CHARACTERS = 4, 256, 90
_PAIRS_AT_ONCE = 256
_NARROW_CONE = 0.5


class Side(NamedTuple):
    """A file's points, the table's row for each, and a text to quote for every row, if any."""

    name: str
    sources: tuple[os.stat_result, ...]
    n_rows: int
    X: Any
    rows: np.ndarray
    texts: np.ndarray | None

    @classmethod
    def of(cls, table: Table, prepared: Prepared, X: Any, show: str | None, metric: str) -> "Side":
        """Leave out the points that have no direction, if they are texts or need one."""
        first, *others = table.sources
        path = f"{first} to {others[-1]}" if others else str(first)
        text, rows = prepared.preparation.text, prepared.of_points(np.arange(len(table)))
        if (text or metric == "cosine") and not (has := has_direction(X)).all():
            X, rows = X[has], rows[has]
        if not len(rows):
            raise ValueError(f"Every row of {path} is all zeros, or a text without a known word.")
        usual = text or next((name for name, why in prepared.left_out if why == "text"), None)
        quoted = usual if show is None else show
        try:
            texts = None if quoted is None else table.texts(quoted)
        except ValueError:  # --show names a column of FILE, which a second file may lack
            texts = None
        return cls(path, (*table.sources.values(),), len(table), X, rows, texts)


@dataclass
class Duplicates:
    """The `representative` of each point of `own`, where -1 stands for a point of `other`."""

    own: Side
    other: Side | None
    representative: np.ndarray
    metric: str
    in_cosines: bool
    """Whether to give similarities in place of distances."""
    device: str

    def __post_init__(self) -> None:
        self._dropped = np.flatnonzero(self.representative != np.arange(len(self.own.rows)))
        self._measure = "similarity" if self.in_cosines else "distance"
        self._has_formulas = False

    def keep(self) -> np.ndarray:
        """Return the mask of the table's rows that stay."""
        keep = np.ones(self.own.n_rows, bool)
        keep[self.own.rows[self._dropped]] = False
        return keep

    def print_counts(self, threshold: str) -> None:
        """Print how many rows go, why, and how many stay."""
        within = f"a similarity of {threshold} or more" if self.in_cosines else f"up to {threshold}"
        leaked = int((self.representative < 0).sum())
        print_field("dropped", f"{self._share(len(self._dropped))} at {within}")
        if self.other is not None:
            repeats = len(self._dropped) - leaked
            print_field("of these", f"{leaked} near {self.other.name}, {repeats} near a kept row")
        print_field("kept", self.own.n_rows - len(self._dropped))

    def print_examples(self) -> None:
        """Print pairs from a sample, from the nearest to the farthest that still goes."""
        if len(self._dropped):
            print_field("examples", "rows count from 0, below any header, as in --report")
        sample = np.random.default_rng(0).permutation(self._dropped)[:_CANDIDATES]
        for side, points, partners, distances in self._matches(np.sort(sample)):
            order, count = distances.argsort(kind="stable"), _EXAMPLES // (1 + bool(self.other))
            for k in order[np.linspace(len(order) - 1, 0, min(count, len(order)), dtype=int)[::-1]]:
                row, partner = self.own.rows[points[k]], side.rows[partners[k]]
                value = f"{self._in_unit(distances)[k]:.4g}{'m' * (self.metric == 'haversine')}"
                where = "" if side is self.own else f" of {side.name}"
                pair = f"row {row} repeats row {partner}{where} ({self._measure} {value})"
                print_field("example", pair)
                for texts, quoted in ((self.own.texts, row), (side.texts, partner)):
                    if texts is not None:
                        print(f"{'':13}{_one_line(texts[quoted])}")

    def print_nearby(self, kept: Mapping[str, np.ndarray]) -> None:
        """Print the rows that would go at each threshold, given the mask of those that stay."""
        for threshold, keep in kept.items():
            print_field(f"at {threshold}", f" {self._share(int((~keep).sum()))} would go")

    def write_report(self, path: Path) -> None:
        """Write a line for each dropped row."""
        import pyarrow

        parts = [self._report_columns(*match) for match in self._matches(self._dropped)]
        report = pyarrow.concat_tables(map(pyarrow.table, parts)).sort_by("row")
        self._has_formulas = writers.is_delimited(path) and any(
            text.startswith(("=", "+", "-", "@"))
            for name in {"text", "duplicate_text"}.intersection(report.column_names)
            for text in report[name].drop_null().to_pylist()
        )
        with (
            as_private_as(*self.own.sources, *(self.other or self.own).sources),
            atomically(path) as draft,
            database.explained(f"Cannot write {path.name}"),
            database.connect() as connection,
        ):
            writers.write(connection.from_arrow(report), draft)

    def notes(self) -> Iterator[str]:
        """Yield what the user should know of the result."""
        X = self.own.X
        if empty := self.own.n_rows - len(self.own.rows):
            yield f"{empty:,} row(s) are empty, all zeros or skipped. They match none, and stay."
        if self.in_cosines and X.shape[0] - 1 > len(self._dropped) > X.shape[0] // 10 > 1:
            kept = np.delete(np.arange(X.shape[0]), self._dropped)
            if (usual := anisotropy(X[kept[:: 1 + len(kept) // 1000]])) > _NARROW_CONE:
                yield (
                    f"Even the kept rows have a similarity of {usual:.2f} on average, so look at "
                    "the examples. These vectors may need a higher --similarity."
                )
        if self._has_formulas:
            yield "A spreadsheet may run text in the report as a formula. NAME.xlsx keeps it text."

    def _matches(
        self, dropped: np.ndarray
    ) -> Iterator[tuple[Side, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield for each file the points that repeat one of its own, those, and the distances."""
        X, metric = self.own.X, self.metric
        points = dropped[self.representative[dropped] >= 0]
        partners, distances = self.representative[points], np.empty(len(points))
        for start, stop in progress.slices("report", len(points), _PAIRS_AT_ONCE):
            ends = X[points[start:stop]], X[partners[start:stop]]
            distances[start:stop] = np.diag(pairwise_distances(*ends, metric=metric, device="cpu"))
        yield self.own, points, partners, distances
        if self.other is not None and len(points := dropped[self.representative[dropped] < 0]):
            found, partners = nearest_neighbors(
                self.other.X, 1, queries=X[points], metric=metric, device=self.device
            )
            yield self.other, points, partners[:, 0], found[:, 0].astype(np.float64)

    def _report_columns(
        self, side: Side, points: np.ndarray, partners: np.ndarray, distances: np.ndarray
    ) -> dict[str, Any]:
        from pyarrow import array, string

        rows, partners = self.own.rows[points], side.rows[partners]
        columns: dict[str, Any] = {"row": rows, "duplicate_of": partners}
        if self.other is not None:
            columns["in_file"] = array([side.name] * len(rows), string())
        columns[self._measure] = self._in_unit(distances)
        if self.own.texts is not None:
            theirs = [None] * len(rows) if side.texts is None else side.texts[partners]
            columns["text"] = array(self.own.texts[rows], string())
            columns["duplicate_text"] = array(theirs, string())
        return columns

    def _in_unit(self, distances: np.ndarray) -> np.ndarray:
        if self.in_cosines:
            return (1 - distances).round(6)
        return distances * (1000 * EARTH_RADIUS_KM if self.metric == "haversine" else 1)

    def _share(self, count: int) -> str:
        return f"{count} ({count / self.own.n_rows:.1%})"


def _one_line(text: str) -> str:
    """Shorten a text, and keep its control characters from acting on the terminal."""
    line = " ".join(text[: 4 * _QUOTED_CHARACTERS].split())
    line = "".join(c if c.isprintable() else "?" for c in line)
    return line if len(line) <= _QUOTED_CHARACTERS else line[: _QUOTED_CHARACTERS - 3] + "..."
