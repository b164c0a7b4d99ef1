"""The sweep runs, and lists a case that loses."""

import math
import time

import pytest

from benchmarks.sweep import timing
from benchmarks.sweep.__main__ import main
from benchmarks.sweep.timing import Case, Series, summary


def test_each_size_and_width_gets_a_line_with_a_ratio(capsys, monkeypatch):
    monkeypatch.setattr(timing, "_PATIENCE", math.inf)  # or a busy machine loses the peer
    line = "--features calinski --kinds blobs sparse --widths 1 5 --sizes small usual"
    main(line.split())
    lines = [line for line in capsys.readouterr().out.splitlines() if line]
    assert [line.split()[2:5] for line in lines[:4]] == [
        [rows, "x", width] for width in "15" for rows in ("1000", "50000")
    ]
    assert lines[4].startswith("4 cases, 4 beside a peer")


def test_losses_are_listed_worst_first_and_a_slow_peer_sits_out(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda _: None)

    def lasting(seconds):
        return lambda _: clock.append(clock.pop() + seconds)

    series = Series("fit", "blobs", "cpu")
    for n, own, peer in [(10, 2, 1), (100, 200, 20), (1000, 1, 5), (10_000, 9, 1)]:
        series.add((n, 1), Case(lasting(own), lasting(peer), None))
    head, *losses = summary([series]).strip().splitlines()
    assert head == "4 cases, 3 beside a peer, 2 over 3 ms slower"
    assert [line.split()[2] for line in losses] == ["100", "10"]
    assert series.results[1].growth == pytest.approx(2)
