"""A fork while other threads work."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from types import SimpleNamespace

import pytest

from gpuclust import forks, progress
from gpuclust.execution import selection
from gpuclust.jit import threads
from gpuclust.jit.compiler import compiled, inlined_by_type

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

PATIENCE = 20
"""Seconds after which a deadlock fails its test."""


def in_child(check):
    """Tell whether a forked process finds `check()` true."""
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(not check()), daemon=True)
    child.start()
    child.join(PATIENCE)
    child.kill()
    return child.exitcode == 0


def job():
    return selection.activated(selection.select_backend("cpu", 0))


def pause():
    threading.Event().wait(0.2)


@pytest.mark.parametrize("nested", [False, True])
def test_a_fork_happens_between_slices_and_before_the_job_ends(monkeypatch, nested):
    monkeypatch.setattr(threads, "_allowed_threads", lambda: 2)
    busy, started, forked = set(), threading.Event(), threading.Event()

    def work(start, stop):
        busy.add(threading.get_ident())
        started.set()
        forked.wait(0.01)
        busy.remove(threading.get_ident())

    def fit():
        inner = (lambda *_: threads.run_slices(None, 2, 1, work)) if nested else work
        with job():
            threads.run_slices(None, 2000, 1, inner)
        return forked.is_set()

    with ThreadPoolExecutor() as other:
        future = other.submit(fit)
        started.wait(PATIENCE)
        idle = in_child(lambda: not busy)
        forked.set()
        assert idle and future.result(PATIENCE)


def test_a_fork_waits_for_a_jobs_next_report():
    steps, started, forked = [], threading.Event(), threading.Event()

    def fit():
        with job():
            started.set()
            pause()
            steps.append("reached")
            while not forked.wait(0.01):
                progress.report("stage", 1, 2)

    with ThreadPoolExecutor() as other:
        other.submit(fit)
        started.wait(PATIENCE)
        waited = in_child(lambda: steps)
        forked.set()
    assert waited


def test_a_child_can_compile_although_another_thread_was_compiling():
    compiling = threading.Event()

    @inlined_by_type
    def slow_to_compile(x):
        compiling.set()
        pause()
        return lambda x: x

    def loop(x):
        return slow_to_compile(x)

    dispatcher = compiled(loop)
    dispatcher._cache.disable()
    with ThreadPoolExecutor() as other:
        other.submit(dispatcher, 1)
        compiling.wait(PATIENCE)
        assert in_child(lambda: dispatcher(0.5) == 0.5)


def test_a_child_can_read_a_property_that_another_thread_was_computing(monkeypatch):
    parent, started, forked = os.getpid(), threading.Event(), threading.Event()

    class Lazy:
        @cached_property
        def value(self):
            started.set()
            return os.getpid() != parent or forked.wait(2 * PATIENCE)

    monkeypatch.setitem(sys.modules, "gpuclust.lazy", SimpleNamespace(Lazy=Lazy))
    forks._locking_properties.cache_clear()
    with ThreadPoolExecutor() as other:
        other.submit(lambda: Lazy().value)
        started.wait(PATIENCE)
        readable = in_child(lambda: Lazy().value)
        forked.set()
    assert readable


def test_a_fork_goes_ahead_if_a_job_waits_for_it(monkeypatch):
    monkeypatch.setattr(forks, "PATIENCE", 0.05)
    with job(), ThreadPoolExecutor() as other:
        assert other.submit(in_child, lambda: True).result(2 * PATIENCE)


FITS = """
import os, signal, threading
import numpy as np
from gpuclust import DBSCAN

X = np.random.default_rng(0).random((1000, 24))
def labels():
    return DBSCAN(1.2, device="cpu").fit_predict(X).tolist()

expected, wrong = labels(), []
def keep_fitting():
    while not wrong:
        if labels() != expected:
            wrong.append("parent")

threading.Thread(target=keep_fitting, daemon=True).start()
for _ in range(40):
    signal.alarm(60)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(labels() != expected)
    if os.waitpid(child, 0)[1]:
        wrong.append("child")
os._exit(len(wrong))
"""


def test_parent_and_children_fit_rightly():
    assert subprocess.run([sys.executable, "-c", FITS], timeout=300).returncode == 0
