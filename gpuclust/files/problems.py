"""Gathers all that is wrong with a table, so that one run reports it in one message."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpuclust.inputs.parameters import InputError

GAPS = "Fill the gaps in, or pass --missing impute or --missing skip, or --exclude the column."
_MOST_LISTED = 50


class Problem(NamedTuple):
    """What is wrong, without a full stop, and the sentences that say what to do."""

    text: str
    remedy: str = ""


class TableError(InputError):
    """One or more `Problem`s, which are its `args`. Those with one remedy are listed together."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return "{}. {}".format(*self.args[0]).strip()
        by_remedy: dict[str, list[str]] = {}
        for text, remedy in self.args:
            by_remedy.setdefault(remedy, []).append(f"  - {text}.")
        lines = [f"There are {len(self.args)} problems."]
        for remedy, texts in by_remedy.items():
            if len(texts) > _MOST_LISTED:
                texts[_MOST_LISTED:] = [f"  - {len(texts) - _MOST_LISTED} more like these."]
            lines += texts + [f"    {remedy}"] * bool(remedy)
        return "\n".join(lines)


class Problems:
    """Steps that do not depend on each other each run in `gathering`, and `check` ends them."""

    def __init__(self) -> None:
        self._found: list[Problem] = []

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Keep an `InputError` of this block for later."""
        try:
            yield
        except TableError as error:
            self._found += error.args
        except InputError as error:
            self._found.append(Problem(str(error).removesuffix(".")))

    def add(self, problem: Problem) -> None:
        """Keep a problem for later."""
        self._found.append(problem)

    def check(self) -> None:
        """Raise if there was any problem."""
        if self._found:
            raise TableError(*dict.fromkeys(self._found))
