"""The result of a study, which can write itself as a report."""

from pathlib import Path

from gpuclust.files.atomic import atomically
from gpuclust.study._findings import Findings, Run, View

__all__ = ["Run", "Study", "View"]  # pickles look all three up in this module


class Study(Findings):
    """The result of `study`. Printing it gives the verdict and the table."""

    def to_html(self, title: str = "Clustering study") -> str:
        """Return the report: one page, without scripts, that loads nothing from elsewhere."""
        from gpuclust.study._page import page  # needs the extra `study`

        return page(self, title)

    def save(self, path: str | Path, title: str = "Clustering study") -> None:
        """Write the report to `path`, and the table beside it under `table_path(path)`."""
        _write(table_path(path), self.to_csv())
        _write(Path(path), self.to_html(title))


def table_path(report: str | Path) -> Path:
    """Return NAME.scores.csv for NAME.html, since NAME.csv may well be the input."""
    return Path(report).with_suffix(".scores.csv")


def _write(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_bytes(text.encode(errors="replace"))
