"""Free memory on the host, and the budget for temporary arrays."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from gpuclust.backend import host_memory

V2_USAGE = "anon 900\nfile 3000\nshmem 100\n"
V1_USAGE = "cache 3000\nrss 5\ntotal_rss 900\ntotal_shmem 100\n"
V1_UNLIMITED = "9223372036854771712\n"


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A function that puts this process in control groups, on a machine with 8,000 bytes free."""

    def join(memberships, limits):
        (tmp_path / "cgroup").write_text(memberships)
        for name, limit in limits.items():
            file = tmp_path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(limit)
            file.with_name("memory.stat").write_text(V2_USAGE if "max" in name else V1_USAGE)

    monkeypatch.setattr(host_memory, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(host_memory, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8000))
    host_memory._control_groups.cache_clear()
    yield join
    host_memory._control_groups.cache_clear()


@pytest.mark.parametrize(
    ("memberships", "limits", "free"),
    [
        ("0::/\n", {"memory.max": "5000\n"}, 4000),
        ("0::/\n", {"memory.max": "500\n"}, 0),
        ("0::/\n", {"memory.max": "max\n"}, 8000),
        ("0::/job/step\n", {"job/memory.max": "3000\n", "job/step/memory.max": "max\n"}, 2000),
        ("4:memory:/docker/a\n1:cpu:/\n", {"memory/memory.limit_in_bytes": "5000\n"}, 4000),
        ("4:memory:/job\n0::/\n", {"memory/job/memory.limit_in_bytes": "3000\n"}, 2000),
        ("4:memory:/\n", {"memory/memory.limit_in_bytes": V1_UNLIMITED}, 8000),
    ],
)
def test_control_groups_limit_free_memory(machine, memberships, limits, free):
    machine(memberships, limits)
    assert (host_memory.free_bytes(), host_memory.scratch_bytes()) == (free, free // 4)


def test_other_systems_give_the_machines_free_memory(machine, monkeypatch):
    monkeypatch.setattr(psutil, "LINUX", False)
    assert host_memory.free_bytes() == 8000


LIMITED = """
import psutil
from gpuclust.backend import host_memory

process = psutil.Process()
for resource, usage, room in (psutil.RLIMIT_AS, "vms", 200e6), (psutil.RLIMIT_DATA, "data", 100e6):
    process.rlimit(resource, 2 * [getattr(process.memory_info(), usage) + int(room)])
    print(host_memory.free_bytes())
"""


@pytest.mark.skipif(not psutil.LINUX, reason="needs Linux")
def test_the_limits_of_the_process_count():
    printed = subprocess.check_output([sys.executable, "-c", LIMITED]).split()
    assert list(map(int, printed)) == pytest.approx([200e6, 100e6], rel=0.05)
