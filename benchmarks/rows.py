"""What a family declares: rows, their contenders, and the problem that a row poses."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from benchmarks.datasets import Dataset
from benchmarks.workspace import Array, Workspace

OURS = "gpuclust"

Answer: TypeAlias = dict[str, Array]
"""Named outputs. "labels", where present, are also compared between each peer and gpuclust."""

Record: TypeAlias = dict[str, Any]
"""Figures, as they appear in the results file."""


class Contender(NamedTuple):
    """One library's way to solve a family's problems."""

    name: str
    module: str
    """Imported before the clock starts. Without it the contender is not run."""
    run: Callable[..., Answer]
    """The timed call: `run(X, **problem.arguments)`. A mere yardstick gives an empty answer."""
    takes: Literal["numpy", "torch"] = "numpy"
    """On a GPU, a library that takes NumPy arrays is given CuPy ones as well."""
    compiles: bool = False
    """Whether the first call may compile, so that it can never stand for a warm one."""
    finish: Callable[[Array, Answer], Answer] | None = None
    """Untimed work that brings the answer into the form that the check expects."""


class Problem(NamedTuple):
    """The arguments for every contender, and the judge of their answers."""

    arguments: dict[str, Any]
    check: Callable[[Answer], Record]
    """Takes host arrays. Returns at least the numbers of rows "checked" and "wrong"."""


class Row(NamedTuple):
    """One job on one input. gpuclust comes first among the contenders."""

    job: str
    data: Dataset
    variant: str
    pose: Callable[[Workspace, Dataset], Problem]
    contenders: Sequence[Contender]

    @property
    def name(self) -> str:
        """Such as "dbscan/blobs-10Mx2/eps60"."""
        return f"{self.job}/{self.data.name}/{self.variant}"

    def shrunk(self) -> "Row":
        """Return the row at a fiftieth of its size, and so under another name."""
        return self._replace(data=self.data._replace(n=self.data.n // 50))
