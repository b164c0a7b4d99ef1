"""Runs a script or a module under the accelerator, as `python -m gpuclust.accel`."""

import argparse
import pkgutil
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from types import TracebackType

from gpuclust.accel import install


def main() -> None:
    """Give the program the arguments, import path and exit status that `python` would."""
    parser = argparse.ArgumentParser(
        prog="python -m gpuclust.accel",
        usage="%(prog)s [-h] [-v] (script.py | -m module) [arguments ...]",
        description="Run a program with gpuclust behind scikit-learn, hdbscan and umap-learn.",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="say what ran where, and why")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", help="the script or module, followed by its own arguments")
    # argparse would drop a "--" from the program's arguments, so it never sees them.
    given = sys.argv[1:]
    end = next((i + 1 for i, word in enumerate(given) if not word.startswith("-")), len(given))
    options = parser.parse_args(given[:end])
    program, sys.argv[:] = options.program, given[end - 1 :]
    install(options.verbose)
    if not (_is_module(program) if options.is_module else Path(program).exists()):
        parser.error(f"there is no {'module' if options.is_module else 'file'} {program!r}")
    try:
        _run(program, options.is_module)
    except Exception as error:
        sys.excepthook(type(error), error, _own_frames(error))
        sys.exit(1)


def _is_module(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def _run(program: str, is_module: bool) -> None:
    if is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path and pkgutil.get_importer(program) is None:
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(program, run_name="__main__")


def _own_frames(error: Exception) -> TracebackType | None:
    """Drop the frames of this launcher from the error's traceback, and return the rest."""
    rest = error.__traceback__
    while rest and (rest.tb_frame.f_globals is globals() or rest.tb_frame.f_globals is vars(runpy)):
        rest = rest.tb_next
    return error.with_traceback(rest).__traceback__


if __name__ == "__main__":
    main()
