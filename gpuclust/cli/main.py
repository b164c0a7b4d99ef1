"""Parses the command line, runs a command and reports its failure."""

import argparse
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from gpuclust import __version__
from gpuclust.backend.budget import memory_budget
from gpuclust.cli import cluster, demo, evaluate, info, predict, study, tune

_COMMANDS = {
    "cluster": cluster,
    "predict": predict,
    "evaluate": evaluate,
    "tune": tune,
    "study": study,
    "demo": demo,
    "info": info,
}
_INTERRUPTED = 130  # 128 + SIGINT, as shells report it


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # column names need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), memory_budget(vars(arguments).get("memory_budget")):
            warnings.showwarning = lambda message, *_: _tell(f"warning: {message}")
            _COMMANDS[arguments.command].run(arguments)
    except (KeyboardInterrupt, Exception) as error:
        if _was_interrupted(error):
            _tell("interrupted")
            return _INTERRUPTED
        if not isinstance(error, ValueError | OSError | ImportError | MemoryError | RuntimeError):
            raise  # a fault of ours, for which the traceback is the useful report
        _tell(f"error: {str(error) or type(error).__name__}")
        return 1
    return 0


def console() -> NoReturn:
    """Run `main` as a process of its own."""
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
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def _was_interrupted(error: BaseException | None) -> bool:
    """Look through the errors in which DuckDB and Numba wrap a Ctrl-C."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _tell(message: str) -> None:
    print(f"gpuclust: {message}", file=sys.stderr)
