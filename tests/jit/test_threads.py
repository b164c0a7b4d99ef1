"""The pool that runs slices."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpuclust import progress
from gpuclust.jit import threads
from gpuclust.jit.threads import claim_cores, run_resumable, run_slices

PATIENCE = 60
"""Seconds after which a deadlock fails its test."""


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "_core_count", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(2):
        yield


def blas_threads():
    return {
        library["num_threads"] for library in threadpool_info() if "blas" in library["user_api"]
    }


def run_on_both_threads(work=lambda: None):
    barrier = threading.Barrier(2, timeout=PATIENCE)
    run_slices(None, 2, 1, lambda start, stop: (barrier.wait(), work()))


@pytest.mark.parametrize("total", [0, 1, 7, 8, 100])
def test_every_item_is_served_once(total):
    items = []
    run_slices(None, total, 7, lambda start, stop: items.extend(range(start, stop)))
    assert sorted(items) == list(range(total))


def test_unfinished_slices_are_resumed():
    items = []
    run_resumable(None, 30, 7, lambda start, stop: items.append(start) or start + 1)
    assert sorted(items) == list(range(30))


def test_one_slice_needs_no_pool(monkeypatch):
    monkeypatch.setattr(threads, "_cores", None)
    served = []
    run_slices(None, 5, 5, lambda *_: served.append(threading.current_thread()))
    assert served == [threading.current_thread()]


def test_progress_counts_items(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    reports = []
    with progress.reporting(lambda *report: reports.append(report)):
        run_slices("stage", 5, 2, lambda *_: None)
    assert reports == [("stage", 2, 5), ("stage", 4, 5), ("stage", 5, 5)]


def test_limits_on_threads_are_honoured(two_threads, monkeypatch):
    with claim_cores() as count:
        assert count == 2
    with threadpool_limits(1), claim_cores() as count:
        assert count == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    with claim_cores() as count:
        assert count == 1


def test_an_error_on_a_pool_thread_reaches_the_caller(two_threads):
    caller = threading.current_thread()
    with pytest.raises(ZeroDivisionError):
        run_on_both_threads(lambda: 1 / (threading.current_thread() is caller))


def test_an_interrupt_ends_the_job_on_every_thread(two_threads):
    caller, started, calls = threading.current_thread(), threading.Event(), []

    def work(start, stop):
        if threading.current_thread() is caller:
            started.wait(PATIENCE)
            raise KeyboardInterrupt
        started.set()
        calls.append(start)
        threading.Event().wait(0.001)
        return start + 1

    with pytest.raises(KeyboardInterrupt):
        run_resumable(None, 20_000, 10_000, work)
    assert 0 < len(calls) < 10_000
    assert blas_threads() == {2}


def test_overlapping_jobs_restore_the_blas_limit_when_the_last_ends(two_threads):
    first, second = claim_cores(), claim_cores()
    assert (first.__enter__(), second.__enter__()) == (2, 2)
    first.__exit__(None, None, None)
    assert blas_threads() == {1}
    second.__exit__(None, None, None)
    assert blas_threads() == {2}


def test_any_thread_may_set_and_lift_the_blas_limit():
    before, first, second = blas_threads(), claim_cores(), claim_cores()
    with claim_cores():
        pass
    with ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with second:
            limited = blas_threads()
            other.submit(first.__exit__, None, None, None).result()
        assert (limited, blas_threads()) == ({1}, before)


def test_jobs_from_several_threads_and_inside_jobs_do_not_wait_for_each_other(two_threads):
    def job(_):
        items = []
        run_slices(None, 9, 1, lambda *_: run_slices(None, 9, 1, lambda *_: items.append(0)))
        return len(items)

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(job, range(8), timeout=PATIENCE)) == [81] * 8


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_job_gets_its_own_threads(two_threads):
    def in_child():
        run_on_both_threads()
        assert blas_threads() == {2}

    run_on_both_threads()
    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    with claim_cores():
        child.start()
    child.join(2 * PATIENCE)
    assert child.exitcode == 0
