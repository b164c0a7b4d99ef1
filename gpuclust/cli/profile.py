"""What `cluster` tells beyond labels: each cluster's profile, and each row's scores."""

from pathlib import Path
from typing import Any

from gpuclust.cli import lib, summary
from gpuclust.cli.options import Group, option
from gpuclust.cli.points import PointInput

_SECTION = ("explanation", None)
_PRINTED_CLUSTERS, _PRINTED_TOPICS, _PRINTED_OUTLIERS = 10, 20, 5
_WIDEST_MATRIX = 50
"""The columns of a wider matrix are pixels or embeddings, whose means tell a reader nothing."""


class Explanation(Group):
    """Where the profile goes, and whether rows get scores."""

    profile: Path | None = option(
        "write every cluster's profile to .csv, .xlsx, .parquet, .jsonl or .json",
        section=_SECTION,
        metavar="FILE",
    )
    scores: bool = option(
        "add each row's membership, outlier score and distance to its centre to the output, and "
        "name the oddest rows",
        section=_SECTION,
    )

    def check(self, output: Path | None) -> None:
        """Refuse, before any work is done, what could not be written."""
        if self.profile:
            lib.check_ending(self.profile)
        if self.scores and output and output.suffix.lower() == ".npy":
            raise ValueError("--scores adds columns, but .npy holds only labels. Write .parquet.")

    def row_scores(
        self, estimator: Any, prepared: "lib.Prepared", X: Any, labels: "lib.ndarray"
    ) -> dict[str, "lib.ndarray"]:
        """Return the columns that --scores adds to the table, given the `labels` of `X`."""
        if not self.scores:
            return {}

        with summary.progress_bar():
            found = lib.row_scores(estimator, X, labels)
        if not found:
            summary.print_notes(["--scores adds nothing: this metric gives clusters no centres."])
        return {
            f"{lib.LABEL_COLUMN}_{name}": prepared.scatter(each) for name, each in found.items()
        }

    def describe(
        self, table: "lib.Table", prepared: "lib.Prepared", texts: Any, labels: "lib.ndarray"
    ) -> "lib.Description | None":
        """Return the profiles, and write them if asked to. A wide matrix gets them only then."""
        prepared, fitted = with_unused_categories(table, prepared), prepared.preparation
        if not self.profile:
            told = [each for each in prepared.variables if not _is_wide(each.values)]
            if not told and texts is None:
                return None
            prepared = prepared._replace(variables=told)
        with summary.progress_bar():
            points = None if prepared.metric or fitted.time else prepared.X
            description = lib.Profiler.of(prepared, texts).describe(labels, points, prepared.kept)
        if self.profile:
            description.save(self.profile)
            summary.print_field("profile", self.profile)
        return description


def read_texts(
    source: PointInput, table: "lib.Table", problems: "lib.Problems"
) -> "lib.ndarray | None":
    """Return the texts of --text, whether they are embedded or only describe the clusters."""
    if (name := source.text_column) is not None and not table.has(name):
        return None  # which the preparation reports
    with problems.gathering():
        if name := name or source.text:
            return table.texts(table.name_of(name, "--text"))
    return None


def with_unused_categories(table: "lib.Table", prepared: "lib.Prepared") -> "lib.Prepared":
    """Add the categories that were not clustered to the variables, as they too tell of clusters."""
    unused = [name for name, why in prepared.left_out if why == "categories" and table.has(name)]
    more = [table.categories(name, gaps=True) for name in unused]
    return prepared._replace(variables=[*prepared.variables, *more])


def print_outliers(columns: dict[str, "lib.ndarray"]) -> None:
    """Print the rows with the greatest outlier scores."""
    import numpy as np

    if (scores := columns.get("cluster_outlier_score")) is not None:
        odd = np.flatnonzero(scores > np.fmin.reduce(scores))
        oddest = odd[np.argsort(-scores[odd], kind="stable")[:_PRINTED_OUTLIERS]]
        rounded = {row: float(f"{scores[row]:.3g}") for row in oddest}
        if shown := ", ".join(f"{row} ({score:g})" for row, score in rounded.items()):
            summary.print_field("oddest", f"rows {shown}, counting from 0")


def print_profiles(description: "lib.Description | None") -> None:
    """End a summary with the largest clusters in words."""
    if description is not None and (largest := description.clusters(1)):
        most = _PRINTED_TOPICS if largest[0].examples else _PRINTED_CLUSTERS
        text = description.to_text(most)
        hint = "; --profile FILE writes them all" * bool(description.clusters(most + 1)[most:])
        print(f"\n{text}{hint}", flush=True)


def _is_wide(values: Any) -> bool:
    return values.ndim == 2 and (values.shape[1] > _WIDEST_MATRIX or hasattr(values, "nnz"))
