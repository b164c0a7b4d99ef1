"""Runs measurements in a child process, and replaces it after a failure, a crash or a hang.

One child serves for as long as all goes well, since starting CUDA and the libraries takes longer
than most rows. After any error it is dropped: a CUDA fault spoils every later call in a process.
"""

import multiprocessing
import os
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from unittest.mock import patch

from benchmarks.datasets import UnavailableError
from benchmarks.machine import blas_settings
from benchmarks.measure import Bench
from benchmarks.rows import Contender, Record, Row
from benchmarks.workspace import open_workspace


class Supervisor:
    """Gives the child `timeout` seconds for each stage of a measurement."""

    def __init__(self, device: str, budget: float, timeout: float, scratch: Path) -> None:
        self._settings = device, budget, scratch
        self.timeout = timeout
        self._child: tuple[BaseProcess, Connection] | None = None

    def measure(self, row: Row, contender: Contender) -> Iterator[Record]:
        """Yield figures as they come. The last has a "status": ok, "not run: …" or "failed: …"."""
        process, pipe = self._child = self._child or self._start()
        update: Record = {}
        try:
            pipe.send((row, contender))
            while "status" not in update:
                ready = pipe.poll(self.timeout)
                late = {"status": f"failed: no answer in {self.timeout:g} s"}
                yield (update := pipe.recv() if ready else late)
        except (EOFError, ConnectionError):
            process.join(5)
            yield (update := {"status": f"failed: the process died with code {process.exitcode}"})
        if update["status"].startswith("failed"):
            self.close()

    def close(self) -> None:
        """End the child, if there is one."""
        if self._child is not None:
            (process, pipe), self._child = self._child, None
            process.kill()
            process.join(10)
            pipe.close()

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        near, far = context.Pipe()
        # Not a daemon, which joblib would answer by running peers on one core.
        process = context.Process(target=_serve, args=(far, *self._settings))
        with patch.dict(os.environ, blas_settings()):
            process.start()
        far.close()
        return process, near


def _serve(pipe: Connection, device: str, budget: float, scratch: Path) -> None:
    bench = Bench(open_workspace(device), budget, scratch)
    while True:
        row, contender = pipe.recv()
        status = "ok"
        try:
            for update in bench.measure(row, contender):
                pipe.send(update)
        except UnavailableError as error:
            status = f"not run: {error}"
        except Exception as error:
            traceback.print_exc()
            status = f"failed: {type(error).__name__}: {error}".splitlines()[0][:160]
        pipe.send({"status": status})
