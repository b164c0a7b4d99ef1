"""Runs unedited scripts on gpuclust, by putting stand-ins behind other libraries' names.

`_table` lists what is replaced, and `_imports` swaps those names as their modules load. A stand-in
from `_stand_ins` is a subclass of the original, or a function around it. Each of its calls goes
through `_dispatch`, which tries gpuclust, and otherwise runs the original. `_deferral` lets a
script use umap-learn's class without that package's long import, and `_extras` spares it the
imports that BERTopic makes for other features.

Importing this package loads neither those libraries nor the rest of gpuclust.
"""

import multiprocessing
import sys
from typing import Any

from gpuclust.accel import _dispatch, _imports

__all__ = ["install", "uninstall"]


def install(verbose: bool = False) -> None:
    """Put gpuclust behind scikit-learn, hdbscan and umap-learn, here and in joblib's workers.

    Call it before those names are imported: `from sklearn.cluster import KMeans` keeps what it got.

    Parameters
    ----------
    verbose : bool, default=False
        Whether to print to standard error what ran where, and why. Each line appears once.
    """
    _dispatch.set_verbose(verbose)
    _imports.start()
    _tell_workers(_Installer(verbose))


def uninstall() -> None:
    """Put the original names back. Models and names that were taken meanwhile keep working."""
    _dispatch.set_verbose(False)
    _imports.stop()
    _tell_workers(None)


def load_ipython_extension(shell: Any) -> None:
    """Serve `%load_ext gpuclust.accel`."""
    install()


def unload_ipython_extension(shell: Any) -> None:
    """Serve `%unload_ext gpuclust.accel`."""
    uninstall()


class _Installer:
    """Installs the accelerator in the process that unpickles it."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose

    def __reduce__(self) -> tuple[Any, ...]:
        return _install_in_worker, (self.verbose,)


def _install_in_worker(verbose: bool) -> _Installer:
    install(verbose)
    return _Installer(verbose)


def _tell_workers(installer: _Installer | None) -> None:
    # Each new process of multiprocessing, and so of joblib, receives a pickle of this dict.
    inherited = vars(multiprocessing.current_process())["_config"]
    former, inherited[__name__] = inherited.get(__name__), installer
    pool = getattr(sys.modules.get("joblib.externals.loky.reusable_executor"), "_executor", None)
    if pool and getattr(former, "verbose", None) != getattr(installer, "verbose", None):
        pool.shutdown()  # joblib would else reuse the workers that it started before
