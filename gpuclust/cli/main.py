"""Parses the command line, runs a command and reports its failure."""

import argparse
import gc
import io
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from gpuclust import __version__, lazy
from gpuclust.backend.budget import memory_budget
from gpuclust.cli import cluster, dedup, demo, evaluate, info, lib, predict, study, tune, verify
from gpuclust.cli import map as map_command
from gpuclust.files.atomic import as_private_as

_COMMANDS = {
    "cluster": cluster,
    "predict": predict,
    "evaluate": evaluate,
    "tune": tune,
    "study": study,
    "dedup": dedup,
    "map": map_command,
    "demo": demo,
    "info": info,
    "verify": verify,
}
# The signals that `console` has received. DuckDB may answer one with an error that hides it.
_signals: list[int] = []


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status."""
    values = vars(_parser().parse_args(argv))
    command = _COMMANDS[values["command"]]
    if isinstance(sys.stdout, io.TextIOWrapper):  # column names need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with (
            warnings.catch_warnings(),
            memory_budget(values.get("memory_budget")),
            as_private_as(*(path.stat() for path in _inputs(values) if path.exists())),
        ):
            warnings.showwarning = lambda message, *_: _tell(f"warning: {message}")
            command.run(command.Options.parse(values))
    except (KeyboardInterrupt, Exception) as error:
        if _signals or _was_interrupted(error):
            _tell("interrupted")
            return 128 + (_signals[0] if _signals else signal.SIGINT)  # as shells report it
        if not isinstance(error, ValueError | OSError | ImportError | MemoryError | RuntimeError):
            raise  # a fault of ours, for which the traceback is the useful report
        _tell(f"error: {str(error) or type(error).__name__}")
        return 1
    return 0


def console() -> NoReturn:
    """Run `main` as a process of its own."""
    for number in signal.Signals:
        ends = number.name in ("SIGINT", "SIGTERM", "SIGHUP")
        if ends and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    # These two save a third of a short run. Loading libraries sets off slow full collections,
    # and scikit-learn's base classes import statistics that they do not use.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    lazy.postpone_import("scipy.stats", importer="sklearn.utils.fixes")
    status = main()
    gc.freeze()  # or collecting the libraries' objects at exit takes a fifth of a short run
    sys.exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gpuclust", description="Exact clustering on NVIDIA GPUs and CPUs."
    )
    parser.add_argument("--version", action="version", version=f"gpuclust {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.Options.declare(command)
    return parser


def _inputs(values: dict[str, Any]) -> list[Path]:
    """Return the files and folders that a command reads."""
    named = [path for name in ("file", "model") if (path := values.get(name))]
    if "more_files" not in values:
        return named

    return named + lib.formats.find_files([values["file"], *values["more_files"]])


def _interrupt(number: int, frame: object) -> None:
    """Unwind as for Ctrl-C, which removes temporary files."""
    _signals.append(number)
    # `timeout` signals twice, and the second must not cut the cleaning short.
    if len(_signals) == 1 or number == signal.SIGINT:
        raise KeyboardInterrupt


def _was_interrupted(error: BaseException | None) -> bool:
    """Look through the errors in which DuckDB and Numba wrap a Ctrl-C."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _tell(message: str) -> None:
    print(f"gpuclust: {message}", file=sys.stderr)
